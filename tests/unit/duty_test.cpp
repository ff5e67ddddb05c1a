// Who takes in an engine's packets, as scripts of what the program and its peers do.
#include "engine/duty.hpp"

#include <gtest/gtest.h>

#include "engine/anticipation.hpp"

namespace weft::test {
namespace {

using engine::Duty;
using link::Attention;
using Mode = Duty::Mode;
using namespace std::chrono_literals;

class Duties : public testing::Test {
 protected:
  void poll(std::uint32_t times) { signs.polls += times; }
  void arm() { signs.armed_at = signs.polls + signs.borrowed_polls; }

  /// One look under the lock, as after a doorbell.
  Mode look(Duty::Outcome outcome = {}) {
    observe();
    duty.conclude(now, outcome);
    return duty.mode();
  }
  /// The look that the thread has planned. True if that needed no lock.
  bool tick() {
    now = std::max(now, duty.next_look());
    observe();
    if (duty.try_to_stand_by(now)) return true;
    duty.conclude(now, {});
    return false;
  }
  void fall_asleep() {
    for (int looks = 0; duty.mode() != Mode::asleep; ++looks) {
      ASSERT_LT(looks, 8);
      now += Duty::linger;
      tick();
    }
  }
  void let_program_take_over() {
    poll(100);
    now += Duty::tick;
    ASSERT_EQ(look(), Mode::standing_by);
  }

  Duty duty;
  Duty::Signs signs;
  Instant now{1h};
  bool starved = false;

 private:
  void observe() {
    duty.observe(now, signs, [this] { return starved; });
    signs.armed_at.reset();
  }
};

TEST_F(Duties, AnIdleEngineCostsNoWakeUps) {
  look();
  fall_asleep();
  EXPECT_EQ(duty.next_look(), Instant::max());
  EXPECT_EQ(duty.on_this_host(), Attention::asleep);
  EXPECT_EQ(duty.on_the_network(), Attention::asleep);
}

TEST_F(Duties, AProgramThatPollsIsLeftAloneAndItsSendersDoNotRing) {
  let_program_take_over();
  for (int count = 0; count < 10; ++count) {
    poll(Duty::polls_that_count);
    EXPECT_TRUE(tick());
    EXPECT_EQ(duty.on_this_host(), Attention::polling);
    EXPECT_FALSE(duty.needs_help());
  }
}

TEST_F(Duties, AProgramThatStopsPollingIsRelievedWithinATick) {
  let_program_take_over();
  EXPECT_LE(duty.next_look(), now + Duty::tick);
  EXPECT_FALSE(tick());
  EXPECT_NE(duty.on_this_host(), Attention::polling);
  EXPECT_TRUE(duty.needs_help());
}

TEST_F(Duties, AFewPollsDoNotCount) {
  poll(Duty::polls_that_count - 1);
  EXPECT_NE(look(), Mode::standing_by);
}

TEST_F(Duties, PollsBeforeArmingDoNotCount) {
  let_program_take_over();
  poll(1000);
  arm();
  poll(2);
  EXPECT_FALSE(tick());
  EXPECT_EQ(duty.on_this_host(), Attention::asleep);
}

TEST_F(Duties, PollsAfterArmingDo) {
  arm();
  let_program_take_over();
}

TEST_F(Duties, APollerThatLacksACoreIsWaitedForAtGrowingIntervals) {
  let_program_take_over();
  starved = true;
  // The one look under the lock says that the network is to be watched.
  tick();
  EXPECT_EQ(duty.on_this_host(), Attention::polling);
  EXPECT_EQ(duty.on_the_network(), Attention::asleep);
  for (int count = 0; count < 10; ++count) ASSERT_TRUE(tick());
  EXPECT_EQ(duty.next_look() - now, Duty::longest_tick);
  starved = false;
  EXPECT_FALSE(tick());
}

TEST_F(Duties, AProgramThatWaitsForEventsIsNotTakenForOneThatLacksACore) {
  let_program_take_over();
  arm();
  look();
  starved = true;
  poll(2);
  tick();
  EXPECT_EQ(duty.on_this_host(), Attention::asleep);
  let_program_take_over();
  tick();
  EXPECT_EQ(duty.on_this_host(), Attention::polling);
}

TEST_F(Duties, AnotherEnginesPollerCanStandInButIsStillNeeded) {
  signs.borrowed_polls += 100;
  EXPECT_EQ(look(), Mode::standing_by);
  EXPECT_TRUE(duty.needs_help());
}

TEST_F(Duties, TheThreadLingersAfterABurstAndLooksOnceMoreBeforeItSleeps) {
  EXPECT_EQ(look({.packets = 8}), Mode::serving);
  EXPECT_EQ(duty.on_this_host(), Attention::serving);
  now += Duty::linger / 2;
  EXPECT_EQ(look(), Mode::serving);
  now += Duty::linger;
  EXPECT_EQ(look(), Mode::drowsy);
  EXPECT_EQ(duty.on_this_host(), Attention::asleep);
  tick();
  EXPECT_EQ(duty.mode(), Mode::asleep);
}

TEST_F(Duties, LingeringThatIsAlwaysInVainBecomesRare) {
  int lingered = 0;
  for (int count = 0; count < 1000; ++count) {
    lingered += look({.packets = 1U + count % 2}) == Mode::serving ? 1 : 0;
    fall_asleep();
  }
  EXPECT_GT(lingered, 0);
  EXPECT_LT(lingered, 30);
}

TEST_F(Duties, AfterNeglectTheNetworkIsWatchedUntilTheProgramHasPolledLong) {
  look({.packets = 1, .neglected = true});
  let_program_take_over();
  EXPECT_EQ(duty.on_the_network(), Attention::asleep);
  EXPECT_FALSE(duty.take_restored_trust());
  poll(Duty::polls_that_restore_trust);
  EXPECT_FALSE(tick());
  EXPECT_EQ(duty.on_the_network(), Attention::polling);
  EXPECT_TRUE(duty.take_restored_trust());
  EXPECT_FALSE(duty.take_restored_trust());
}

TEST_F(Duties, CountsMayWrap) {
  signs.polls = UINT32_MAX - 150;
  let_program_take_over();
  poll(200);
  EXPECT_TRUE(tick());
}

using engine::Anticipation;

TEST(Anticipations, BeginWhenAnAnswerIsMissedAndLastWhileAnswersCome) {
  Anticipation anticipation;
  anticipation.on_missed_write({0, 1});
  EXPECT_FALSE(anticipation.is_on()) << "a program that sends nothing gets no answers";
  anticipation.on_missed_write({8, 2});
  ASSERT_TRUE(anticipation.is_on());
  EXPECT_FALSE(anticipation.expects_answer({8, 2}));
  EXPECT_TRUE(anticipation.expects_answer({16, 2}));
  anticipation.on_waited({16, 3});
  EXPECT_FALSE(anticipation.expects_answer({24, 4})) << "it came with the ACK";
  EXPECT_TRUE(anticipation.expects_answer({32, 4}));
  anticipation.on_waited({32, 4});
  EXPECT_FALSE(anticipation.is_on());
}

TEST(Anticipations, ThatAreAlwaysInVainBecomeRare) {
  Anticipation anticipation;
  int waits = 0;
  for (std::uint64_t round = 1; round < 10'000; ++round) {
    if (anticipation.is_on() && anticipation.expects_answer({8 * round, round - 1})) {
      ++waits;
      anticipation.on_waited({8 * round, round - 1});
    }
    anticipation.on_missed_write({8 * round, round});
  }
  EXPECT_GT(waits, 0);
  EXPECT_LT(waits, 25);
}

}  // namespace
}  // namespace weft::test
