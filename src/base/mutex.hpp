// The adapter's lock, and a way to sleep until something that it guards changes.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace weft {

/// A futex mutex whose unlock is a plain store. An atomic exchange there would stall each post
/// until its frame had crossed to the peer's core. The price is that a waiter who arrives in
/// those few nanoseconds can miss its wake-up, so waiters sleep in short spells.
class Mutex {
 public:
  void lock() {
    if (!acquire()) [[unlikely]] {
      wait_for_turn();
    }
  }

  /// Gives way to sleeping waiters, so that a busy poller cannot starve them.
  bool try_lock() { return waiters_.load(std::memory_order_relaxed) == 0 && acquire(); }

  void unlock() {
    held_.store(0, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (waiters_.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      wake_one();
    }
  }

  /// For a forked child, in which the holder and the waiters do not exist.
  void reset() {
    waiters_ = 0;
    held_ = 0;
  }

 private:
  bool acquire() {
    return held_.load(std::memory_order_relaxed) == 0 &&
           held_.exchange(1, std::memory_order_acquire) == 0;
  }
  void wait_for_turn();
  void wake_one();

  std::atomic<std::uint32_t> held_{0};
  std::atomic<std::uint32_t> waiters_{0};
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
