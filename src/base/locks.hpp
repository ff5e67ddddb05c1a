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

/// Holds the locks that it is given until it ends, except those that its thread had already.
class LockSet : Pinned {
 public:
  ~LockSet() { release(); }

  /// False if it has waited `patience` in vain.
  bool take(Mutex& mutex, Duration patience = Duration::max()) {
    if (mutex.is_held_by_caller()) return true;
    if (patience == Duration::max()) {
      mutex.lock();
    } else if (!mutex.try_lock_for(patience)) {
      return false;
    }
    taken_[count_++] = &mutex;
    return true;
  }
  bool take_engines(Locks& locks, Duration patience = Duration::max()) {
    return std::ranges::all_of(locks.engines, [&](Mutex& each) { return take(each, patience); });
  }
  void release() {
    while (count_ != 0) taken_[--count_]->unlock();
  }

 private:
  std::array<Mutex*, most_engines + 1> taken_{};
  std::size_t count_ = 0;
};

/// Stops every engine, for a change to what they all read. Needs the control lock.
class Pause {
 public:
  explicit Pause(Locks& locks) { engines_.take_engines(locks); }

 private:
  LockSet engines_;
};

}  // namespace weft
