// Events for the program, behind a descriptor that behaves like the kernel's.
#pragma once

#include <deque>
#include <optional>
#include <utility>

#include "base/descriptor.hpp"

namespace weft {

/// A counting eventfd with one token for each queued event.
class EventTokens {
 public:
  static Result<EventTokens> create();

  /// Takes a token, without the adapter's lock. Blocking, O_NONBLOCK, signals and thread
  /// cancellation all act as they do on a kernel's event descriptor, because this is one read.
  static Status await(int descriptor);

  int descriptor() const { return descriptor_.number(); }
  void add();
  /// A reader may hold the token already; it then finds no event and waits again.
  void take_back();

 private:
  Descriptor descriptor_;
};

template <class Event>
class EventQueue {
 public:
  explicit EventQueue(EventTokens tokens) : tokens_(std::move(tokens)) {}

  int descriptor() const { return tokens_.descriptor(); }

  void push(Event event) {
    events_.push_back(std::move(event));
    tokens_.add();
  }

  /// For the holder of a token.
  std::optional<Event> pop() {
    if (events_.empty()) return std::nullopt;
    std::optional<Event> event = std::move(events_.front());
    events_.pop_front();
    return event;
  }

  /// Offers each event to `claim`, in order, and removes those for which it returns true.
  template <class Claim>
  void remove_if(Claim claim) {
    for (auto removed = std::erase_if(events_, claim); removed > 0; --removed) tokens_.take_back();
  }

 private:
  EventTokens tokens_;
  std::deque<Event> events_;
};

}  // namespace weft
