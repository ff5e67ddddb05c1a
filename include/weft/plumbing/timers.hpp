// One heap of deadlines. Its owner supplies the clock, so tests run on a fake one.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

namespace weft::plumbing {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Duration = std::chrono::nanoseconds;

class Timer;

class Timers {
 public:
  Timers() = default;
  Timers(Timers&&) = delete;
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

/// Must not outlive its heap.
class Timer {
 public:
  Timer(Timers& timers, std::function<void()> action);
  Timer(Timer&&) = delete;
  ~Timer();

  /// Replaces any earlier deadline.
  void start_at(Instant deadline);
  void start(Duration delay) { start_at(timers_.now() + delay); }
  /// Up to a quarter later, so that timers with the same delay come due together.
  void start_roughly(Duration delay) {
    const Duration step = delay / 4 + Duration{1};
    const Instant deadline = timers_.now() + delay;
    start_at(deadline + (step - deadline.time_since_epoch() % step));
  }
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

inline std::optional<Instant> Timers::earliest() const {
  if (heap_.empty()) return std::nullopt;
  return heap_.front()->deadline_;
}

inline void Timers::run_due() {
  const Instant moment = now();
  while (!heap_.empty() && heap_.front()->deadline_ <= moment) {
    Timer& timer = *heap_.front();
    remove(timer);
    // A copy, because the action may destroy its own timer.
    const std::function<void()> action = timer.action_;
    action();
  }
}

inline void Timers::insert(Timer& timer) {
  heap_.push_back(&timer);
  settle(heap_.size() - 1, timer);
  if (timer.position_ == 0) on_earliest(timer.deadline_);
}

inline void Timers::remove(Timer& timer) {
  Timer& last = *heap_.back();
  heap_.pop_back();
  if (&last != &timer) settle(timer.position_, last);
  timer.position_ = Timer::stopped;
}

inline void Timers::settle(std::size_t position, Timer& timer) {
  const auto pull_from = [&](std::size_t other) {
    heap_[position] = heap_[other];
    heap_[position]->position_ = position;
    position = other;
  };
  while (position > 0 && timer.deadline_ < heap_[(position - 1) / 2]->deadline_) {
    pull_from((position - 1) / 2);
  }
  for (std::size_t child = 2 * position + 1; child < heap_.size(); child = 2 * position + 1) {
    if (child + 1 < heap_.size() && heap_[child + 1]->deadline_ < heap_[child]->deadline_) ++child;
    if (timer.deadline_ <= heap_[child]->deadline_) break;
    pull_from(child);
  }
  heap_[position] = &timer;
  timer.position_ = position;
}

inline Timer::Timer(Timers& timers, std::function<void()> action)
    : timers_(timers), action_(std::move(action)) {
  if (timers_.population_ == timers_.heap_.capacity()) {
    timers_.heap_.reserve(2 * timers_.population_ + 1);
  }
  ++timers_.population_;
}

inline Timer::~Timer() {
  cancel();
  --timers_.population_;
}

inline void Timer::start_at(Instant deadline) {
  cancel();
  deadline_ = deadline;
  timers_.insert(*this);
}

inline void Timer::cancel() {
  if (running()) timers_.remove(*this);
}

}  // namespace weft::plumbing
