// Connections to one host, on one engine or two, and the window that they share.
#include <gtest/gtest.h>

#include <deque>

#include "harness/fake_clock.hpp"
#include "transport/ib/congestion.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;
using transport::SharedWindow;
using transport::ib::Congestion;

class SharedWindows : public testing::Test {
 protected:
  static constexpr std::uint32_t run = 15;  // packets of 4096 bytes; the first window has two

  struct Engine {
    explicit Engine(transport::SharedWindows& windows)
        : turns(windows, agenda, [this] { ++summonses; }) {}
    TaskList agenda;
    transport::Turns turns;
    int summonses = 0;
  };

  /// A requester with one long message.
  struct Flow final : Congestion::Sender {
    Flow(Engine& engine, const IpAddress& host, Timers& timers, std::uint32_t packets)
        : length(packets), congestion(*this, engine.turns, host, 4096, timers) {}

    void transmit() override {
      while (sending < length) {
        const std::uint32_t packets = congestion.admit(length - sending, 0);
        if (packets == 0) break;
        sending += packets;
        sent += packets;
        congestion.on_sent({sending}, packets, true);
      }
      congestion.end_turn();
    }
    void rewind() override {
      sending = acknowledged;
      congestion.on_rewind();
    }
    bool is_held_up() const override { return false; }
    void acknowledge(std::uint32_t end) {
      const bool overtaken = end > sending;
      congestion.on_progress({end}, end - std::exchange(acknowledged, end), overtaken);
      if (overtaken) rewind();
      transmit();
    }

    std::uint32_t length;
    std::uint32_t acknowledged = 0;
    std::uint32_t sending = 0;
    std::uint32_t sent = 0;  // with repeats
    Congestion congestion;
  };

  Flow& start(std::uint32_t packets, Engine* engine = nullptr, std::uint8_t host = 1) {
    const IpAddress address =
        IpAddress::from_v4(std::array<std::uint8_t, 4>{192, 0, 2, host}.data());
    Flow& flow = flows.emplace_back(engine != nullptr ? *engine : first, address, clock, packets);
    flow.transmit();
    return flow;
  }
  void answer(Flow& flow) {
    if (flow.sending != flow.acknowledged) flow.acknowledge(flow.sending);
    first.agenda.run_all();
  }
  void run_for(Duration span) {
    for (const Instant end = clock.now() + span; clock.tick_until(end);) first.agenda.run_all();
    first.agenda.run_all();
  }
  std::uint32_t in_flight() const {
    std::uint32_t sum = 0;
    for (const Flow& flow : flows) sum += flow.sending - flow.acknowledged;
    return sum;
  }

  FakeClock clock;
  transport::SharedWindows windows;
  Engine first{windows};
  Engine second{windows};
  std::deque<Flow> flows;
};

TEST_F(SharedWindows, ManyConnectionsSendNoMoreThanOne) {
  for (int count = 0; count < 100; ++count) start(1000);
  EXPECT_EQ(in_flight(), 2 * run);
  EXPECT_EQ(start(1000, &first, 2).sent, 2 * run) << "another host has a window of its own";
}

TEST_F(SharedWindows, AShortMessageWaitsForOneTurnOfALongOne) {
  Flow& elephant = start(100'000);
  Flow& mouse = start(1);
  EXPECT_EQ(mouse.sent, 0U);
  answer(elephant);
  EXPECT_EQ(mouse.sent, 1U);
}

TEST_F(SharedWindows, EqualConnectionsGetEqualShares) {
  for (int count = 0; count < 50; ++count) start(100'000);
  for (int round = 0; round < 100; ++round) {
    for (Flow& flow : flows) answer(flow);
  }
  const auto [least, most] = std::ranges::minmax_element(flows, {}, &Flow::sent);
  EXPECT_GT(least->sent, most->sent * 9 / 10);
}

TEST_F(SharedWindows, ATurnReachesAnotherEngineUnderItsOwnLock) {
  Flow& here = start(2 * run);
  const Flow& there = start(run, &second);
  answer(here);
  EXPECT_EQ(second.summonses, 1);
  EXPECT_TRUE(second.agenda.empty());
  EXPECT_TRUE(second.turns.collect());
  second.agenda.run_all();
  EXPECT_EQ(there.sent, run);
}

TEST_F(SharedWindows, AConnectionThatEndsGivesBackItsTurn) {
  Flow& here = start(2 * run);
  Flow& there = start(run, &second);
  here.congestion.stop();
  there.congestion.stop();
  second.turns.collect();
  EXPECT_TRUE(second.agenda.empty());
  EXPECT_EQ(start(1000).sent, 2 * run);
}

TEST_F(SharedWindows, LossesOfOneRoundTripHalveItOnce) {
  run_for(1s);
  Flow& one = start(run);
  Flow& other = start(run);
  run_for(100us);
  one.acknowledge(run);
  for (int count = 0; count < 3; ++count) other.congestion.on_loss();
  other.congestion.stop();
  EXPECT_EQ(start(1000).sent, run - 1);
}

TEST_F(SharedWindows, ASlowAnswerUndoesWhatItsSilenceDid) {
  run_for(1s);
  Flow& flow = start(1000);
  run_for(3ms);
  EXPECT_EQ(flow.sent, 2 * run + 1);
  flow.acknowledge(2 * run);
  EXPECT_GE(in_flight(), 2 * run);
}

TEST_F(SharedWindows, ConnectionsToADeadProcessDoNotStarveTheOthers) {
  for (int count = 0; count < 1000; ++count) start(run);
  Flow& healthy = start(100'000);
  const auto serve_for = [&](int milliseconds) {
    const std::uint32_t before = healthy.acknowledged;
    for (int count = 0; count < milliseconds; ++count) {
      run_for(1ms);
      answer(healthy);
    }
    return healthy.acknowledged - before;
  };
  serve_for(3000);
  EXPECT_GT(serve_for(1000), 500U);
}

TEST_F(SharedWindows, TheQueueOfASilentHostHoldsNobodyUp) {
  for (int count = 0; count < 1000; ++count) start(run);
  run_for(SharedWindow::longest_silence + 1ms);
  for (const Flow& flow : flows) ASSERT_NE(flow.sent, 0U);
}

}  // namespace
}  // namespace weft::test
