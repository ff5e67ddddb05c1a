// Descriptors, deadlines and errands that the progress thread waits for.
#pragma once

#include <sys/epoll.h>

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/descriptor.hpp"
#include "base/mutex.hpp"
#include "base/timers.hpp"

namespace weft {

class Reactor;

/// Timers whose owner's lock the progress thread takes only when one is due.
class WakingTimers final : public Timers {
 public:
  explicit WakingTimers(Reactor& reactor) : reactor_(reactor) {}
  Instant now() const override { return Clock::now(); }
  /// Needs no lock. It may be too early, but is never too late.
  Instant due() const { return due_.load(); }
  void run_if_due(Instant now);

 private:
  void on_earliest(Instant deadline) override;

  Reactor& reactor_;
  std::atomic<Instant> due_{Instant::max()};
};

class Reactor : Pinned {
  class Registration : Pinned {
   public:
    Status start(const Descriptor& descriptor, std::uint32_t events = EPOLLIN);
    void stop();

   protected:
    Registration(Reactor& reactor, std::uint64_t id) : reactor_(reactor), id_(id) {}
    ~Registration() { stop(); }

    Reactor& reactor_;
    std::uint64_t id_;
    int number_ = -1;
    std::uint32_t events_ = 0;
  };

 public:
  /// Calls its action while a descriptor is ready or closed. It needs the control lock, and must go
  /// before the descriptor. The action may destroy the watch.
  class Watch : public Registration {
   public:
    Watch(Reactor& reactor, std::function<void()> action);
    ~Watch();

   private:
    friend class Reactor;
    std::function<void()> action_;
  };

  /// Only makes wait() report `caller`, a number below 64. It needs no lock but its owner's.
  class Waker : public Registration {
   public:
    Waker(Reactor& reactor, std::uint32_t caller) : Registration(reactor, caller) {}
  };

  struct Ready {
    std::array<std::uint64_t, 16> watches;
    std::size_t count = 0;
    std::uint64_t callers = 0;  // a bit for each waker
  };

  static Result<std::unique_ptr<Reactor>> create();

  // For any thread.
  static Instant now() { return Clock::now(); }
  /// Makes wait() return by then.
  void wake_by(Instant deadline);
  void interrupt() { wake_by(Instant{Duration{1}}); }
  /// Leaves work to whoever has the control lock next.
  void defer(std::function<void()> errand);
  bool has_errands() const { return has_errands_.load(); }

  /// For the progress thread, which must afterwards ask again for every deadline that is left.
  Ready wait(Instant deadline);

  // These need the control lock.
  WakingTimers& timers() { return timers_; }
  void dispatch(const Ready& ready);
  void run_errands();

 private:
  static constexpr std::uint64_t alarm_id = 64;

  Descriptor epoll_;
  Descriptor alarm_;
  WakingTimers timers_{*this};
  // Events carry an id, not a pointer, because a watch can go between wait() and dispatch().
  std::unordered_map<std::uint64_t, Watch*> watches_;
  std::uint64_t last_id_ = alarm_id;

  Mutex leaf_;  // for the rest
  std::atomic<Instant> alarm_time_{Instant::max()};
  std::vector<std::function<void()>> errands_;
  std::atomic<bool> has_errands_{false};
};

}  // namespace weft
