// One heap of deadlines. Its owner supplies the clock, so tests run on a fake one.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <vector>

#include "base/pinned.hpp"

namespace weft {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Duration = std::chrono::nanoseconds;

class Timer;

class Timers : Pinned {
 public:
  virtual ~Timers() = default;
  virtual Instant now() const = 0;

  std::optional<Instant> earliest() const;
  void run_due();

 protected:
  /// A timer was started that is due before all the others.
  virtual void on_earliest(Instant deadline) = 0;

 private:
  friend class Timer;
  void insert(Timer& timer);
  void remove(Timer& timer);
  void settle(std::size_t position, Timer& timer);

  std::vector<Timer*> heap_;  // has room for every timer, so that starting one never allocates
  std::size_t population_ = 0;
};

class Timer : Pinned {
 public:
  Timer(Timers& timers, std::function<void()> action);
  ~Timer();

  /// Replaces any earlier deadline.
  void start(Duration delay);
  void cancel();
  bool running() const { return position_ != stopped; }

 private:
  friend class Timers;
  static constexpr std::size_t stopped = -1;

  Timers& timers_;
  std::function<void()> action_;
  Instant deadline_;
  std::size_t position_ = stopped;
};

}  // namespace weft
