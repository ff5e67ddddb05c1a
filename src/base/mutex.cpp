#include "base/mutex.hpp"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <ctime>
#include <memory>
#include <utility>

#include "base/race_detector.hpp"

namespace weft {
namespace {

void futex(std::atomic<std::uint32_t>& word, int operation, std::uint32_t value,
           const timespec* timeout = nullptr) {
  syscall(SYS_futex, &word, operation | FUTEX_PRIVATE_FLAG, value, timeout, nullptr, 0);
}

}  // namespace

void Mutex::lock_plainly() {
  if (!acquire()) wait_for_turn();
  on_acquired();
}

bool Mutex::try_lock_plainly() {
  if (waiters_.load(std::memory_order_relaxed) != 0 || !acquire()) return false;
  on_acquired();
  return true;
}

void Mutex::unlock_plainly() {
  if (hidden_) race_detector::end_hiding();
  plain_holder_.store(0, std::memory_order_relaxed);
  held_.store(0, std::memory_order_release);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (waiters_.load(std::memory_order_relaxed) != 0) futex(held_, FUTEX_WAKE, 1);
}

void Mutex::on_acquired() {
  plain_holder_.store(this_thread(), std::memory_order_relaxed);
  if (hidden_) race_detector::begin_hiding();
  if (favoured_.load(std::memory_order_relaxed) != 0) end_favour();
  streak_ = std::exchange(last_holder_, this_thread()) == this_thread() ? streak_ + 1 : 0;
}

void Mutex::give_favour() {
  streak_ = 0;
  if (hidden_) return;
  if (seats_[0] == 0 &&
      syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) != 0) {
    std::fill(seats_.begin(), seats_.end(), 1);  // which is no thread
  }
  const auto usable = [](std::uintptr_t owner) { return owner == this_thread() || owner == 0; };
  auto* const seat = std::find_if(seats_.begin(), seats_.end(), usable);
  if (seat == seats_.end()) return;
  *seat = this_thread();
  favoured_seat_ = seat - seats_.begin();
  favoured_.store(this_thread() ^ favoured_seat_, std::memory_order_relaxed);
}

// After the barrier, either the favourite sees that the favour has ended, or we see it inside.
void Mutex::end_favour() {
  constexpr timespec nap{.tv_sec = 0, .tv_nsec = 20'000};
  const auto sleep = [&] { syscall(SYS_nanosleep, &nap, nullptr); };
  favoured_.store(0);
  // A filter installed since may refuse the call. No store stays unseen for as long as a sleep.
  if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0) sleep();
  constexpr int spins = 64;
  constexpr int yields = 4;
  for (int turn = 0; inside_[favoured_seat_].load(std::memory_order_acquire); ++turn) {
    if (turn < spins) {
      relax_cpu();
    } else if (turn < spins + yields) {
      sched_yield();
    } else {
      sleep();
    }
  }
}

bool Mutex::is_held_by_caller() const {
  const auto* const seat = std::find(seats_.begin(), seats_.end(), this_thread());
  return plain_holder_.load(std::memory_order_relaxed) == this_thread() ||
         (seat != seats_.end() && inside_[seat - seats_.begin()].load(std::memory_order_relaxed));
}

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
