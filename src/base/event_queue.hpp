// Events for the program, behind a descriptor that behaves like the kernel's.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "base/descriptor.hpp"
#include "base/mutex.hpp"

namespace weft {

/// A pipe with one byte for each queued event. Like the kernel's descriptors, and unlike an
/// eventfd, its reading end is never writable and can send SIGIO.
class EventTokens {
 public:
  /// The pipe has room for this many. Events beyond them get their tokens as earlier ones go.
  static constexpr std::size_t most = 2048;

  static Result<EventTokens> create();

  /// Takes a token, under no lock. Blocking, O_NONBLOCK, signals and thread
  /// cancellation all act as they do on a kernel's event descriptor, because this is one read.
  static Status await(int descriptor);

  int descriptor() const { return descriptor_.number(); }
  void add();
  /// A reader may hold the token already; it then finds no event and waits again.
  void take_back();

 private:
  Descriptor descriptor_;
  Descriptor own_end_;  // never blocks
  bool own_end_reads_ = false;
};

/// Any thread may use it, since it takes `mutex`.
template <class Event>
class EventQueue {
 public:
  EventQueue(EventTokens tokens, Mutex& mutex) : tokens_(std::move(tokens)), mutex_(mutex) {}

  int descriptor() const { return tokens_.descriptor(); }

  void push(Event event) {
    {
      const Hold held(mutex_);
      events_.push_back(std::move(event));
      if (events_.size() - taken_ > EventTokens::most) return;
    }
    tokens_.add();
  }

  bool empty() const {
    const Hold held(mutex_);
    return taken_ == events_.size();
  }

  template <class Matches>
  bool has(Matches matches) const {
    const Hold held(mutex_);
    return std::any_of(events_.begin() + taken_, events_.end(), matches);
  }

  /// For the holder of a token.
  std::optional<Event> pop() {
    const Hold held(mutex_);
    if (taken_ == events_.size()) return std::nullopt;
    std::optional<Event> event = std::move(events_[taken_++]);
    if (events_.size() - taken_ >= EventTokens::most) tokens_.add();
    if (2 * taken_ >= events_.size()) drop_taken();
    return event;
  }

  /// Offers each event to `claim`, in order, and removes those for which it returns true.
  template <class Claim>
  void remove_if(Claim claim) {
    const Hold held(mutex_);
    drop_taken();
    std::size_t tokens = std::min(events_.size(), EventTokens::most);
    std::erase_if(events_, claim);
    for (; tokens > events_.size(); --tokens) tokens_.take_back();
  }

 private:
  void drop_taken() { events_.erase(events_.begin(), events_.begin() + std::exchange(taken_, 0)); }

  EventTokens tokens_;
  Mutex& mutex_;
  // Unlike a deque it keeps its memory, so that a steady stream of completions allocates nothing.
  std::vector<Event> events_;
  std::size_t taken_ = 0;
};

}  // namespace weft
