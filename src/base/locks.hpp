// Every lock that outlasts a call, in the order in which they are taken.
#pragma once

#include <algorithm>

#include "base/mutex.hpp"
#include "base/pinned.hpp"

namespace weft {

inline constexpr std::size_t most_engines = 16;

/// Below these come only leaves, under which nothing is locked.
struct Locks {
  /// Making, changing and destroying objects, and the connection manager. Only its holder may wait
  /// for a second engine.
  Mutex control;
  std::array<Mutex, most_engines> engines;
  /// A leaf: the queues of events, and the table of handles that their readers look in.
  Mutex events;
  /// A leaf: atomic operations that the processor cannot do in place.
  Mutex slow_atomics;

  /// For a signal handler, or a hook in the allocator, which may be on top of a holder.
  bool caller_holds_any() const {
    return Mutex::caller_holds_any() || control.is_held_by_caller() ||
           std::ranges::any_of(engines, &Mutex::is_held_by_caller);
  }
};

/// Stops every engine, for a change to what they all read. Needs the control lock.
class Pause : Pinned {
 public:
  explicit Pause(Locks& locks) : locks_(locks) {
    for (std::size_t index = 0; index < most_engines; ++index) {
      taken_[index] = !locks.engines[index].is_held_by_caller();
      if (taken_[index]) locks.engines[index].lock();
    }
  }
  ~Pause() {
    for (std::size_t index = 0; index < most_engines; ++index) {
      if (taken_[index]) locks_.engines[index].unlock();
    }
  }

 private:
  Locks& locks_;
  std::array<bool, most_engines> taken_{};
};

}  // namespace weft
