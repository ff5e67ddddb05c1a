#include "base/mutex.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace weft {
namespace {

void futex(std::atomic<std::uint32_t>& word, int operation, std::uint32_t value,
           const timespec* timeout = nullptr) {
  syscall(SYS_futex, &word, operation | FUTEX_PRIVATE_FLAG, value, timeout, nullptr, 0);
}

}  // namespace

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
