// The adapter's lock, and a way to sleep until something that it guards changes.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace weft {

/// A futex mutex that one favoured thread takes without an atomic instruction.
///
/// An atomic instruction waits for all earlier stores, so each call after a post or an ACK would
/// stall until that frame had crossed to the peer's core. Hence:
///
/// - Unlocking is a plain store. A waiter who arrives in those few nanoseconds can miss its
///   wake-up, so waiters sleep in short spells.
/// - The favoured thread only raises a flag. Any other thread that takes the lock ends the favour,
///   and pays for the missing fence with membarrier(2).
class Mutex {
 public:
  void lock() {
    if (enter_by_favour()) [[likely]] {
      return;
    }
    if (!acquire()) wait_for_turn();
    end_favour();
  }

  /// Gives way to sleeping waiters, so that a busy poller cannot starve them.
  bool try_lock() {
    if (enter_by_favour()) [[likely]] {
      return true;
    }
    if (waiters_.load(std::memory_order_relaxed) != 0 || !acquire()) return false;
    end_favour();
    return true;
  }

  void unlock() {
    if (entered_by_favour_) [[likely]] {
      entered_by_favour_ = false;
      favourite_inside_.store(false, std::memory_order_release);
      return;
    }
    held_.store(0, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (waiters_.load(std::memory_order_relaxed) != 0) wake_one();
  }

  /// The holder asks to be favoured. Only the first thread that asks ever is, because a thread
  /// that has lost the favour may still be about to touch the flag.
  void favour_caller();

  /// For a signal handler, which try_lock() would let in on top of the call that it interrupted.
  bool caller_is_inside_by_favour() const {
    return favourite_inside_.load(std::memory_order_relaxed) &&
           favoured_.load(std::memory_order_relaxed) == __builtin_thread_pointer();
  }

  /// For a forked child, in which the holder and the waiters do not exist.
  void reset();

 private:
  bool enter_by_favour() {
    if (favoured_.load(std::memory_order_relaxed) != __builtin_thread_pointer()) return false;
    favourite_inside_.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (favoured_.load(std::memory_order_relaxed) == nullptr) [[unlikely]] {
      favourite_inside_.store(false, std::memory_order_release);
      return false;
    }
    return entered_by_favour_ = true;
  }
  bool acquire() {
    return held_.load(std::memory_order_relaxed) == 0 &&
           held_.exchange(1, std::memory_order_acquire) == 0;
  }
  void end_favour() {
    if (favoured_.load(std::memory_order_relaxed) != nullptr) wait_for_favourite();
  }
  void wait_for_favourite();
  void wait_for_turn();
  void wake_one();

  std::atomic<void*> favoured_{nullptr};
  std::atomic<bool> favourite_inside_{false};
  std::atomic<std::uint32_t> held_{0};
  std::atomic<std::uint32_t> waiters_{0};
  // Guarded by the lock:
  bool entered_by_favour_ = false;
  bool favour_considered_ = false;
  void* favourite_ = nullptr;
};

using Lock = std::unique_lock<Mutex>;

/// A condition variable for Mutex. Both calls need the lock; waits may end spuriously.
class Condition {
 public:
  /// With `briefly`, for at most a tenth of a second.
  void wait(Lock& held, bool briefly);
  void notify_all();

 private:
  std::atomic<std::uint32_t> changes_{0};
  std::uint32_t sleepers_ = 0;
};

inline void relax_cpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace weft
