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

[[gnu::tls_model("initial-exec")]] constinit thread_local int plain_holds = 0;

void futex(std::atomic<std::uint32_t>& word, int operation, std::uint32_t value,
           const timespec* timeout = nullptr) {
  syscall(SYS_futex, &word, operation | FUTEX_PRIVATE_FLAG, value, timeout, nullptr, 0);
}

}  // namespace

void Mutex::lock_plainly() {
  if (!acquire()) wait_for_turn(Instant::max());
  on_acquired();
}

bool Mutex::try_lock_for(Duration patience) {
  if (try_lock()) return true;
  if (!wait_for_turn(Clock::now() + patience)) return false;
  on_acquired();
  return true;
}

bool Mutex::is_hidden() const { return holder_ == Holder::adapter && race_detector::is_present(); }

bool Mutex::caller_holds_any() { return plain_holds != 0; }

bool Mutex::try_lock_plainly() {
  if (waiters_.load(std::memory_order_relaxed) != 0 || !acquire()) return false;
  on_acquired();
  return true;
}

void Mutex::unlock_plainly() {
  if (is_hidden()) race_detector::end_hiding();
  if (holder_ == Holder::adapter) --plain_holds;
  plain_holder_.store(0, std::memory_order_relaxed);
  held_.store(0, std::memory_order_release);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (waiters_.load(std::memory_order_relaxed) != 0) futex(held_, FUTEX_WAKE, 1);
}

void Mutex::on_acquired() {
  plain_holder_.store(this_thread(), std::memory_order_relaxed);
  if (holder_ == Holder::adapter) ++plain_holds;
  if (is_hidden()) race_detector::begin_hiding();
  if (favoured_.load(std::memory_order_relaxed) != 0) end_favour();
  streak_ = std::exchange(last_holder_, this_thread()) == this_thread() ? streak_ + 1 : 0;
}

void Mutex::give_favour() {
  streak_ = 0;
  if (is_hidden()) return;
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
  if (plain_holder_.load(std::memory_order_relaxed) == this_thread()) return true;
  for (std::size_t seat = 0; seat < seat_count && seats_[seat] != 0; ++seat) {
    if (seats_[seat] == this_thread()) return inside_[seat].load(std::memory_order_relaxed);
  }
  return false;
}

bool Mutex::wait_for_turn(Instant give_up) {
  // Most holders leave within a microsecond, which is less than a sleep costs.
  constexpr int spins = 64;
  for (int spin = 0; spin < spins; ++spin) {
    relax_cpu();
    if (acquire()) return true;
  }
  constexpr timespec spell{.tv_sec = 0, .tv_nsec = 500'000};
  waiters_.fetch_add(1);
  bool taken = acquire();
  for (; !taken && Clock::now() < give_up; taken = acquire()) futex(held_, FUTEX_WAIT, 1, &spell);
  waiters_.fetch_sub(1);
  return taken;
}

void Condition::wait(Lock& held, std::uint32_t ticket, std::chrono::milliseconds limit) {
  const timespec longest{.tv_sec = limit.count() / 1000,
                         .tv_nsec = limit.count() % 1000 * 1'000'000};
  ++sleepers_;
  held.unlock();
  futex(changes_, FUTEX_WAIT, ticket, limit.count() != 0 ? &longest : nullptr);
  held.lock();
  --sleepers_;
}

void Condition::notify_all() {
  ++changes_;
  if (sleepers_ != 0) futex(changes_, FUTEX_WAKE, INT_MAX);
}

}  // namespace weft
