// Who takes in packets: the program while it polls, and otherwise the progress thread.
#pragma once

#include <pthread.h>

#include "adapter/links.hpp"
#include "adapter/poller_watch.hpp"
#include "base/mutex.hpp"

namespace weft::adapter {

/// The thread has three modes.
///
/// - Standing by: the program polls. The thread looks at the poll count every millisecond,
///   without the lock (less often while the program lacks a core), and senders ring only for what a
///   poller might never notice.
/// - Asleep: nobody polls, and every sender rings.
/// - Serving: it has been rung, and takes in packets until they stop or the program is back.
class Progress : Pinned {
 public:
  Progress(Mutex& mutex, Reactor& reactor, TaskList& agenda, Links links)
      : mutex_(mutex), reactor_(reactor), agenda_(agenda), links_(links) {}

  Status start();
  /// Releases the lock while it waits for the thread.
  void stop(Lock& held);

  /// A poll did not get the lock. True if it should wait for it: when the progress thread has it,
  /// and may be about to add completions, and now and then in case the holder needs the core.
  /// Needs no lock.
  bool note_locked_out() {
    return count_poll() % polls_between_checks == 0 ||
           attention_.load(std::memory_order_relaxed) == link::Attention::serving;
  }

  /// The program polls for `wanted` more completions. True if it has polled in vain for so long
  /// that it should yield its core, after releasing the lock.
  bool poll(std::size_t wanted) {
    if (count_poll() % polls_between_checks == 1) [[unlikely]] {
      introduce_poller();
    }
    if (const std::size_t count = links_.take_in(wanted, link::Taker::program)) {
      // Few such polls fit into a tick, and yet the program is at it all the time.
      if (count >= link::long_look) count_poll(polls_that_count);
      empty_polls_ = 0;
      return false;
    }
    return ++empty_polls_ % polls_between_checks == 0 && on_idle();
  }
  /// Takes in all that has arrived by now.
  void catch_up() { links_.catch_up(); }
  /// A poll has found completions.
  void note_busy() { empty_polls_ = 0; }

  /// The program is about to wait for an event.
  void expect_sleep();
  /// Senders are waiting for room, and may never call again.
  void on_backlog();

 private:
  static constexpr std::uint32_t polls_between_checks = 64;
  // Fewer polls than this between two looks are those that go with waiting for events.
  static constexpr std::uint32_t polls_that_count = 16;

  // Not an atomic increment: a count lost between two pollers does no harm.
  std::uint32_t count_poll(std::uint32_t weight = 1) {
    const std::uint32_t polls = polls_.load(std::memory_order_relaxed) + weight;
    polls_.store(polls, std::memory_order_relaxed);
    return polls;
  }
  [[gnu::noinline]] bool on_idle();
  void run();
  bool stand_by();
  std::optional<int> step(const Reactor::Ready& ready);
  std::size_t serve();
  bool linger(Lock& held, std::size_t served);
  bool program_polls();
  [[gnu::noinline]] void introduce_poller();
  void announce(link::Attention attention);

  Mutex& mutex_;
  Reactor& reactor_;
  TaskList& agenda_;
  Links links_;
  std::uint32_t empty_polls_ = 0;
  std::uint32_t checks_since_served_ = 0;
  std::atomic<std::uint32_t> polls_{0};

  alignas(64) std::atomic<std::uint32_t> polls_seen_{0};
  std::atomic<link::Attention> attention_{link::Attention::asleep};
  std::atomic<bool> expecting_sleep_{false};
  PollerWatch poller_;
  int tick_ms_ = 1;  // longer while the program lacks a core
  std::uint32_t wakes_without_linger_ = 0;
  std::uint32_t linger_backoff_ = 0;
  bool stopping_ = false;
  pthread_t thread_{};
};

}  // namespace weft::adapter
