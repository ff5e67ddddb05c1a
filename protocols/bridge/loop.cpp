#include "protocols/bridge/loop.hpp"

#include <algorithm>

namespace weft::bridge {

Loop::Loop() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) status_ = fail("epoll_create1", errno);
}

Status Loop::run() {
  stopped_ = false;
  while (!stopped_) WEFT_CHECK(turn());
  return {};
}

Status Loop::turn(Deadline deadline) {
  WEFT_CHECK(status_);
  if (const auto earliest = timers_.earliest()) deadline = std::min(deadline.when(), *earliest);
  const int count =
      epoll_wait(epoll_.number(), events_.data(), events_.size(), deadline.poll_timeout());
  if (count < 0 && errno != EINTR) return fail("epoll_wait", errno);
  undelivered_ = std::span(events_).first(std::max(count, 0));
  while (!undelivered_.empty()) {
    const epoll_event event = undelivered_.front();
    undelivered_ = undelivered_.subspan(1);
    if (auto* const watch = static_cast<Watch*>(event.data.ptr)) {
      watch->events_ = event.events;
      watch->on_ready_();
    }
  }
  if (timers_.earliest()) timers_.run_due();
  return {};
}

Status Watch::start(int fd, std::uint32_t events) {
  WEFT_CHECK(loop_.status_);
  stop();
  epoll_event event{events, {.ptr = this}};
  if (epoll_ctl(loop_.epoll_.number(), EPOLL_CTL_ADD, fd, &event) != 0) {
    return fail("epoll_ctl", errno);
  }
  fd_ = fd;
  return {};
}

void Watch::stop() {
  if (fd_ < 0) return;
  epoll_ctl(loop_.epoll_.number(), EPOLL_CTL_DEL, std::exchange(fd_, -1), nullptr);
  for (epoll_event& event : loop_.undelivered_) {
    if (event.data.ptr == this) event.data.ptr = nullptr;
  }
}

void Timer::start(Deadline deadline) {
  stop();
  if (!deadline.is_never()) timer_.start_at(deadline.when());
}

}  // namespace weft::bridge
