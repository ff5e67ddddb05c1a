// The adapter's lock, and what the progress thread knows of the program's threads.
#include <gtest/gtest.h>

#include <future>
#include <thread>

#include "base/mutex.hpp"
#include "engine/poller_watch.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

template <class Body>
void run_in_threads(int count, Body body) {
  std::vector<std::jthread> threads(count);
  for (int index = 0; index < count; ++index) threads[index] = std::jthread(body, index);
}

TEST(AdapterLock, ExcludesLockersAndPollersAlike) {
  constexpr int threads = 4;
  constexpr int rounds = 20'000;
  Mutex mutex;
  int count = 0;
  run_in_threads(threads, [&](int index) {
    for (int round = 0; round < rounds; ++round) {
      if (index % 2 == 0 || !mutex.try_lock()) mutex.lock();
      if (round % 100 == 0) mutex.favour_caller();
      const int seen = count;
      if (round % 2000 == 0) std::this_thread::yield();
      count = seen + 1;
      mutex.unlock();
    }
  });
  EXPECT_EQ(count, threads * rounds);
}

TEST(AdapterLock, AConditionLosesNoWakeUp) {
  constexpr int threads = 3;
  constexpr int rounds = 100;
  Mutex mutex;
  Condition changed;
  int turn = 0;
  run_in_threads(threads, [&](int index) {
    for (int round = 0; round < rounds; ++round) {
      Lock held(mutex);
      while (turn % threads != index)
        changed.wait(held, changed.ticket(), std::chrono::milliseconds{0});
      ++turn;
      changed.notify_all();
    }
  });
  EXPECT_EQ(turn, threads * rounds);
}

TEST(AdapterLock, TheFavourPassesToWhicheverThreadHasTheLockToItself) {
  constexpr int threads = 4;
  constexpr int turns = 5;
  constexpr int entries = 2000;
  Mutex mutex;
  std::atomic<int> turn = 0;
  int count = 0;
  const auto add = [&] { return ++count != 0; };
  run_in_threads(threads, [&](int index) {
    for (int own = index; own < threads * turns; own += threads) {
      for (int seen = turn; seen != own; seen = turn) turn.wait(seen);
      EXPECT_FALSE(mutex.if_favoured(add));
      for (int entry = 0; entry < entries; ++entry) {
        const Lock held(mutex);
        mutex.favour_caller();
      }
      EXPECT_TRUE(mutex.if_favoured(add));
      ++turn;
      turn.notify_all();
    }
  });
  EXPECT_EQ(count, threads * turns);
}

// The times are made up, so that a thread seems to have had almost none of them.
class Pollers : public testing::Test {
 protected:
  bool lacks_a_core(Duration later, bool polled) {
    return watch.lacks_a_core(now_ += later, polled);
  }
  static void run_for(Duration time) {
    const auto used = [] { return *cpu_time_of(gettid()); };
    for (const Duration end = used() + time; used() < end;) relax_cpu();
  }

  engine::PollerWatch watch;

 private:
  Instant now_{};
};

TEST_F(Pollers, OneThatIsReadyAndGetsLittleTimeLacksACore) {
  EXPECT_FALSE(lacks_a_core(1h, true)) << "nobody has polled";
  watch.note_poller();
  EXPECT_TRUE(lacks_a_core(1h, true));
  EXPECT_FALSE(lacks_a_core(1h, false)) << "patience has an end";
}

TEST_F(Pollers, OneThatRunsWithoutPollingDoesNot) {
  watch.note_poller();
  ASSERT_TRUE(lacks_a_core(1h, true));
  run_for(2ms);
  EXPECT_FALSE(lacks_a_core(100ms, false));
}

TEST_F(Pollers, OneThatSleepsOrHasEndedDoesNot) {
  std::promise<pid_t> polled;
  std::promise<void> wake;
  std::jthread poller([&, woken = wake.get_future()] {
    watch.note_poller();
    polled.set_value(gettid());
    woken.wait();
  });
  const pid_t thread = polled.get_future().get();
  while (*thread_state(getpid(), thread) != 'S') std::this_thread::yield();
  EXPECT_FALSE(lacks_a_core(1h, true));
  wake.set_value();
  poller.join();
  while (thread_state(getpid(), thread)) std::this_thread::yield();
  EXPECT_FALSE(lacks_a_core(1h, true));
}

}  // namespace
}  // namespace weft::test
