// An event loop for one thread: descriptors and timers. It uses no CPU while nothing happens.
#pragma once

#include <sys/epoll.h>

#include <array>
#include <cstdint>
#include <functional>
#include <span>

#include "weft/deadline.hpp"
#include "weft/plumbing/timers.hpp"
#include "weft/plumbing/unique_fd.hpp"
#include "weft/result.hpp"

namespace weft::bridge {

class Timer;

/// Must outlive its watches and timers. A callback may start, stop or destroy any of them, except
/// that it must not destroy the one that is calling it.
class Loop {
 public:
  Loop();
  Loop(Loop&&) = delete;

  /// Runs callbacks until one calls `stop`.
  Status run();
  /// Waits for something to do, or until the deadline, and does it.
  Status turn(Deadline deadline = {});
  void stop() { stopped_ = true; }

 private:
  friend class Timer;
  friend class Watch;

  class Timers final : public plumbing::Timers {
    Clock::time_point now() const override { return Clock::now(); }
    // Each turn asks for the earliest before it sleeps.
    void on_earliest(Clock::time_point /*deadline*/) override {}
  };

  UniqueFd epoll_;
  /// Why there is no `epoll_`.
  Status status_;
  std::array<epoll_event, 64> events_{};
  std::span<epoll_event> undelivered_;
  Timers timers_;
  bool stopped_ = false;
};

/// Calls back when a descriptor is ready. Stop or destroy it before the descriptor is closed.
class Watch {
 public:
  Watch(Loop& loop, std::function<void()> on_ready) : loop_(loop), on_ready_(std::move(on_ready)) {}
  Watch(Watch&&) = delete;
  ~Watch() { stop(); }

  /// Replaces whatever was being watched. `events` are epoll's.
  Status start(int fd, std::uint32_t events = EPOLLIN);
  void stop();
  /// The events that caused the current call.
  std::uint32_t events() const { return events_; }

 private:
  friend class Loop;

  Loop& loop_;
  std::function<void()> on_ready_;
  int fd_ = -1;
  std::uint32_t events_ = 0;
};

/// Calls back once for each `start`, to the millisecond and never early.
class Timer {
 public:
  Timer(Loop& loop, std::function<void()> on_due) : timer_(loop.timers_, std::move(on_due)) {}

  /// Replaces any earlier deadline.
  void start(Deadline deadline);
  /// Calls back once the descriptors that are ready have been served.
  void start_now() { start(Clock::now()); }
  void stop() { timer_.cancel(); }
  bool is_running() const { return timer_.running(); }

 private:
  plumbing::Timer timer_;
};

}  // namespace weft::bridge
