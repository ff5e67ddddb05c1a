#include "base/timers.hpp"

#include <utility>

namespace weft {

std::optional<Instant> Timers::earliest() const {
  if (heap_.empty()) return std::nullopt;
  return heap_.front()->deadline_;
}

void Timers::run_due() {
  const Instant moment = now();
  while (!heap_.empty() && heap_.front()->deadline_ <= moment) {
    Timer& timer = *heap_.front();
    remove(timer);
    // A copy, because the action may destroy its own timer.
    const std::function<void()> action = timer.action_;
    action();
  }
}

void Timers::insert(Timer& timer) {
  heap_.push_back(&timer);
  settle(heap_.size() - 1, timer);
  if (timer.position_ == 0) on_earliest(timer.deadline_);
}

void Timers::remove(Timer& timer) {
  Timer& last = *heap_.back();
  heap_.pop_back();
  if (&last != &timer) settle(timer.position_, last);
  timer.position_ = Timer::stopped;
}

void Timers::settle(std::size_t position, Timer& timer) {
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

Timer::Timer(Timers& timers, std::function<void()> action)
    : timers_(timers), action_(std::move(action)) {
  if (timers_.population_ == timers_.heap_.capacity()) {
    timers_.heap_.reserve(2 * timers_.population_ + 1);
  }
  ++timers_.population_;
}

Timer::~Timer() {
  cancel();
  --timers_.population_;
}

void Timer::start(Duration delay) {
  cancel();
  deadline_ = timers_.now() + delay;
  timers_.insert(*this);
}

void Timer::cancel() {
  if (running()) timers_.remove(*this);
}

}  // namespace weft
