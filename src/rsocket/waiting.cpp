#include "rsocket/waiting.hpp"

#include <sched.h>
#include <sys/eventfd.h>

namespace weft::rs {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::seconds longest_wait = std::chrono::years{100};
constexpr auto sleep_without_bell = 10ms;

timespec to_timespec(std::chrono::nanoseconds time) { return {time / 1s, (time % 1s).count()}; }

}  // namespace

Deadline deadline_after(const timeval& time) {
  const std::chrono::seconds seconds{time.tv_sec};
  const std::chrono::microseconds rest{time.tv_usec};
  if (seconds > longest_wait || rest > longest_wait) return std::nullopt;
  return Clock::now() + seconds + rest;
}

void PoliteMutex::lock() {
  if (mutex_.try_lock()) return;
  waiting_.fetch_add(1, std::memory_order_relaxed);
  mutex_.lock();
  waiting_.fetch_sub(1, std::memory_order_relaxed);
}

void PoliteMutex::give_way() {
  if (waiting_.load(std::memory_order_relaxed) == 0) return;
  mutex_.unlock();
  sched_yield();
  lock();
}

Status CallSleeper::sleep(const Deadline& deadline) {
  if (!deadline) return checked(sem_wait(&woken_));
#if __GLIBC_PREREQ(2, 30)
  const timespec until = to_timespec(deadline->time_since_epoch());
  if (sem_clockwait(&woken_, CLOCK_MONOTONIC, &until) == 0) return {};
#else
  const auto left = std::max<Clock::duration>(*deadline - Clock::now(), 0s);
  const timespec until = to_timespec((std::chrono::system_clock::now() + left).time_since_epoch());
  if (sem_timedwait(&woken_, &until) == 0) return {};
#endif
  return fail(errno == ETIMEDOUT ? EAGAIN : errno);
}

PollSleeper::PollSleeper() : bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void PollSleeper::wake() { ring(bell_.number()); }

Status PollSleeper::sleep(std::span<pollfd> descriptors, Deadline deadline) {
  // A server that is out of descriptors must still be able to poll.
  if (bell_.number() < 0)
    deadline = std::min(deadline.value_or(Instant::max()), Clock::now() + sleep_without_bell);
  descriptors.back() = {bell_.number(), POLLIN};
  return poll_kernel(descriptors, deadline);
}

Status poll_kernel(std::span<pollfd> descriptors, const Deadline& deadline) {
  const timespec left =
      to_timespec(deadline ? std::max<Clock::duration>(*deadline - Clock::now(), 0s) : 0s);
  return checked(
      ppoll(descriptors.data(), descriptors.size(), deadline ? &left : nullptr, nullptr));
}

void ring(int bell) {
  const NoCancel guard;
  eventfd_write(bell, 1);
}

}  // namespace weft::rs
