#include "base/mutex.hpp"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>
#include <memory>
#include <utility>

namespace weft {
namespace {

void futex(std::atomic<std::uint32_t>& word, int operation, std::uint32_t value,
           const timespec* timeout = nullptr) {
  syscall(SYS_futex, &word, operation | FUTEX_PRIVATE_FLAG, value, timeout, nullptr, 0);
}

}  // namespace

void Mutex::favour_caller() {
  if (!std::exchange(favour_considered_, true) &&
      syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0) {
    favourite_ = __builtin_thread_pointer();
  }
  if (!entered_by_favour_ && favourite_ == __builtin_thread_pointer()) {
    favoured_.store(favourite_, std::memory_order_relaxed);
  }
}

// After the barrier, either the favourite sees that the favour has ended, or we see it inside.
void Mutex::wait_for_favourite() {
  constexpr timespec nap{.tv_sec = 0, .tv_nsec = 20'000};
  const auto sleep = [&] { syscall(SYS_nanosleep, &nap, nullptr); };
  favoured_.store(nullptr);
  // A filter installed since may refuse the call. No store stays unseen for as long as a sleep.
  if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0) sleep();
  constexpr int spins = 64;
  for (int turn = 0; favourite_inside_.load(std::memory_order_acquire); ++turn) {
    if (turn < spins) {
      relax_cpu();
    } else {
      sleep();
    }
  }
}

void Mutex::reset() { std::construct_at(this); }

void Mutex::wait_for_turn() {
  // Most holders leave within a microsecond, which is less than a sleep costs.
  constexpr int spins = 64;
  for (int spin = 0; spin < spins; ++spin) {
    relax_cpu();
    if (acquire()) return;
  }
  constexpr timespec spell{.tv_sec = 0, .tv_nsec = 500'000};
  waiters_.fetch_add(1);
  while (!acquire()) futex(held_, FUTEX_WAIT, 1, &spell);
  waiters_.fetch_sub(1);
}

void Mutex::wake_one() { futex(held_, FUTEX_WAKE, 1); }

void Condition::wait(Lock& held, bool briefly) {
  constexpr timespec brief{.tv_sec = 0, .tv_nsec = 100'000'000};
  const std::uint32_t seen = changes_.load();
  ++sleepers_;
  held.unlock();
  futex(changes_, FUTEX_WAIT, seen, briefly ? &brief : nullptr);
  held.lock();
  --sleepers_;
}

void Condition::notify_all() {
  if (sleepers_ == 0) return;
  changes_.fetch_add(1);
  futex(changes_, FUTEX_WAKE, INT_MAX);
}

}  // namespace weft
