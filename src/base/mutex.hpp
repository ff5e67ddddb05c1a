// The kind of lock that the adapter uses, and a way to sleep until something changes.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <utility>

#include "base/pinned.hpp"
#include "base/threads.hpp"
#include "base/timers.hpp"

namespace weft {

/// A futex mutex that one favoured thread at a time takes without an atomic instruction.
///
/// An atomic instruction waits for all earlier stores, so each call after a post or an ACK would
/// stall until that frame had crossed to the peer's core. Hence:
///
/// - Unlocking is a plain store. A waiter who arrives in those few nanoseconds can miss its
///   wake-up, so waiters sleep in short spells.
/// - The favoured thread only raises a flag. Any other thread that takes the lock ends the favour,
///   and pays for the missing fence with membarrier(2).
class alignas(128) Mutex {
 public:
  /// A race detector sees nothing that is done under a lock, unless the program itself runs there.
  enum class Holder : bool { adapter, program };

  constexpr Mutex() = default;
  explicit constexpr Mutex(Holder holder) : holder_(holder) {}

  void lock() {
    if (!enter_by_favour()) [[unlikely]] {
      lock_plainly();
    }
  }

  /// Gives way to sleeping waiters, so that a busy poller cannot starve them.
  bool try_lock() {
    if (enter_by_favour()) [[likely]] {
      return true;
    }
    return try_lock_plainly();
  }

  bool try_lock_for(Duration patience);

  void unlock() {
    if (std::atomic<bool>* const flag = std::exchange(raised_, nullptr)) [[likely]] {
      return flag->store(false, std::memory_order_release);
    }
    unlock_plainly();
  }

  /// Runs `body`, which gives true or false and does not throw, if the caller is favoured.
  template <class Body>
  bool if_favoured(Body body) {
    std::atomic<bool>* const flag = raise_flag();
    if (flag == nullptr) return false;
    const bool result = body();
    flag->store(false, std::memory_order_release);
    return result;
  }

  /// The holder asks to be favoured. Ending a favour costs microseconds, so it is given only to a
  /// thread that has had the lock to itself for a while.
  void favour_caller() {
    if (streak_ >= streak_that_earns_favour) [[unlikely]] {
      give_favour();
    }
  }

  /// Whether another thread has grown tired of spinning for it.
  bool is_wanted() const { return waiters_.load(std::memory_order_relaxed) != 0; }

  /// For a signal handler, or a hook in the allocator, which may be on top of the holder.
  bool is_held_by_caller() const;

  /// Whether the caller holds any lock at all, other than by favour.
  static bool caller_holds_any();

 private:
  /// A thread that has lost the favour may still be about to touch its flag, so each keeps a seat
  /// with a flag of its own for good. Threads that find no seat are never favoured.
  static constexpr std::uintptr_t seat_count = 16;
  static constexpr std::uint32_t streak_that_earns_favour = 1024;

  /// Null unless that has let the caller in.
  std::atomic<bool>* raise_flag() {
    const std::uintptr_t favoured = favoured_.load(std::memory_order_relaxed);
    const std::uintptr_t seat = favoured ^ this_thread();
    if (seat >= seat_count) [[unlikely]] {
      return nullptr;
    }
    inside_[seat].store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (favoured_.load(std::memory_order_relaxed) != favoured) [[unlikely]] {
      inside_[seat].store(false, std::memory_order_release);
      return nullptr;
    }
    return &inside_[seat];
  }
  bool enter_by_favour() {
    std::atomic<bool>* const flag = raise_flag();
    if (flag == nullptr) return false;
    raised_ = flag;
    return true;
  }
  bool acquire() {
    return held_.load(std::memory_order_relaxed) == 0 &&
           held_.exchange(1, std::memory_order_acquire) == 0;
  }
  [[gnu::noinline]] void lock_plainly();
  [[gnu::noinline]] bool try_lock_plainly();
  [[gnu::noinline]] void give_favour();
  [[gnu::noinline]] void unlock_plainly();
  void on_acquired();
  void end_favour();
  bool wait_for_turn(Instant give_up);
  bool is_hidden() const;

  /// The thread, exclusive-or its seat. Threads lie much more than `seat_count` bytes apart.
  std::atomic<std::uintptr_t> favoured_{0};
  std::array<std::atomic<bool>, seat_count> inside_{};
  std::atomic<std::uint32_t> held_{0};
  std::atomic<std::uint32_t> waiters_{0};
  Holder holder_ = Holder::adapter;
  // Changed under the lock:
  std::atomic<std::uintptr_t> plain_holder_{0};
  std::array<std::atomic<std::uintptr_t>, seat_count> seats_{};
  // Guarded by the lock:
  std::atomic<bool>* raised_ = nullptr;  // if the holder came in by favour
  std::uintptr_t last_holder_ = 0;
  std::uint32_t streak_ = 0;
  std::uint32_t favoured_seat_ = 0;
};

using Lock = std::unique_lock<Mutex>;

/// Holds a lock, unless the caller does already.
class Hold : Pinned {
 public:
  explicit Hold(Mutex& mutex) : taken_(mutex.is_held_by_caller() ? nullptr : &mutex) {
    if (taken_ != nullptr) taken_->lock();
  }
  ~Hold() {
    if (taken_ != nullptr) taken_->unlock();
  }

 private:
  Mutex* taken_;
};

/// Lets go of a lock for a while.
class Released : Pinned {
 public:
  explicit Released(Lock& held) : mutex_(*held.mutex()) { mutex_.unlock(); }
  ~Released() { mutex_.lock(); }

 private:
  Mutex& mutex_;
};

/// Counts changes that a thread may be waiting for. It needs no lock, and waits may end spuriously.
class Condition {
 public:
  /// Take it before looking at what changes.
  std::uint32_t ticket() const { return changes_.load(); }
  /// Releases the lock meanwhile. A limit of zero is none.
  void wait(Lock& held, std::uint32_t ticket, std::chrono::milliseconds limit);
  void notify_all();

 private:
  std::atomic<std::uint32_t> changes_{0};
  std::atomic<std::uint32_t> sleepers_{0};
};

inline void relax_cpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace weft
