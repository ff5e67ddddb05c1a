// How a thread waits: it polls for a moment, then sleeps until another thread wakes it.
#pragma once

#include <poll.h>
#include <semaphore.h>
#include <sys/time.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>

#include "base/pinned.hpp"
#include "rsocket/owners.hpp"

namespace weft::rs {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Deadline = std::optional<Instant>;

/// Longer than a sleeping peer takes to wake and answer, or two peers would sleep by turns for
/// ever.
constexpr std::chrono::microseconds polling_time{100};

/// Time from now. What the clock could not hold is as good as for ever.
Deadline deadline_after(const timeval& time);

/// How long a call may wait.
struct Patience {
  bool blocking = true;
  Deadline deadline;
};

/// A mutex that a polling thread does not keep from the others.
class PoliteMutex {
 public:
  void lock();
  void unlock() { mutex_.unlock(); }
  /// For the holder: lets in whoever is waiting.
  void give_way();

 private:
  std::mutex mutex_;
  std::atomic<int> waiting_{0};
};

using Lock = std::unique_lock<PoliteMutex>;

/// One sleep of one thread. A wake-up that comes early is not lost.
class Sleeper : Pinned {
 public:
  virtual void wake() = 0;

 protected:
  ~Sleeper() = default;
};

/// Sleeps as recv does: a handler with SA_RESTART interrupts it only if it has a deadline.
class CallSleeper final : public Sleeper {
 public:
  CallSleeper() { sem_init(&woken_, 0, 0); }
  ~CallSleeper() { sem_destroy(&woken_); }

  void wake() override { sem_post(&woken_); }
  /// A cancellation point. Gives EINTR, or EAGAIN at the deadline.
  Status sleep(const Deadline& deadline);

 private:
  sem_t woken_{};
};

/// Sleeps as poll does, and watches the kernel's descriptors meanwhile.
class PollSleeper final : public Sleeper {
 public:
  PollSleeper();

  void wake() override;
  /// A cancellation point. Uses the last of `descriptors` for itself.
  Status sleep(std::span<pollfd> descriptors, Deadline deadline);

 private:
  UniqueFd bell_;
};

/// A cancellation point. Unlike poll, it is out of librspreload's reach.
Status poll_kernel(std::span<pollfd> descriptors, const Deadline& deadline);

/// Makes an eventfd readable.
void ring(int bell);

}  // namespace weft::rs
