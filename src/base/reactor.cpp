#include "base/reactor.hpp"

#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>

namespace weft {
namespace {

Status add(const Descriptor& epoll, const Descriptor& descriptor, std::uint64_t id,
           std::uint32_t events = EPOLLIN) {
  epoll_event event{.events = events, .data = {.u64 = id}};
  if (epoll_ctl(epoll.number(), EPOLL_CTL_ADD, descriptor.number(), &event) != 0) {
    return fail_with_errno();
  }
  return {};
}

}  // namespace

Reactor::Watch::Watch(Reactor& reactor, std::function<void()> action)
    : reactor_(reactor), action_(std::move(action)), id_(++reactor.last_id_) {
  reactor_.watches_.emplace(id_, this);
}

Reactor::Watch::~Watch() {
  stop();
  reactor_.watches_.erase(id_);
}

Status Reactor::Watch::start(const Descriptor& descriptor, std::uint32_t events) {
  if (number_ == descriptor.number() && events_ == events) return {};
  stop();
  WEFT_CHECK(add(reactor_.epoll_, descriptor, id_, events));
  events_ = events;
  number_ = descriptor.number();
  return {};
}

void Reactor::Watch::stop() {
  if (number_ < 0) return;
  epoll_ctl(reactor_.epoll_.number(), EPOLL_CTL_DEL, std::exchange(number_, -1), nullptr);
}

Result<std::unique_ptr<Reactor>> Reactor::create() {
  WEFT_TRY(epoll, Descriptor::adopt(epoll_create1(EPOLL_CLOEXEC)));
  WEFT_TRY(alarm, Descriptor::adopt(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)));
  WEFT_CHECK(add(epoll, alarm, alarm_id));
  auto reactor = std::make_unique<Reactor>();
  reactor->epoll_ = std::move(epoll);
  reactor->alarm_ = std::move(alarm);
  return reactor;
}

Reactor::Ready Reactor::wait(int timeout_ms) const {
  Ready ready;
  const int count =
      epoll_wait(epoll_.number(), ready.events.data(), ready.events.size(), timeout_ms);
  // The program has taken the descriptor. Nothing will wake us again, but we must not spin.
  constexpr useconds_t nap = 100'000;
  if (count < 0 && errno != EINTR) usleep(nap);
  ready.count = std::max(0, count);
  return ready;
}

void Reactor::dispatch(const Ready& ready) {
  for (int index = 0; index < ready.count; ++index) {
    const std::uint64_t id = ready.events[index].data.u64;
    if (id == alarm_id) {
      on_alarm();
    } else if (const auto found = watches_.find(id);
               found != watches_.end() && found->second->number_ >= 0) {
      const std::function<void()> action = found->second->action_;
      action();
    }
  }
}

// The alarm is only ever moved forward in a hurry. One that rings early finds nothing due.
void Reactor::on_earliest(Instant deadline) {
  if (deadline >= alarm_time_) return;
  alarm_time_ = deadline;
  constexpr std::int64_t second = 1'000'000'000;
  const std::int64_t time = Duration{deadline.time_since_epoch()}.count();
  const itimerspec setting{.it_value = {.tv_sec = time / second, .tv_nsec = time % second}};
  timerfd_settime(alarm_.number(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void Reactor::on_alarm() {
  // The alarm stays readable until it is set again, so an action that throws loses no timer.
  alarm_time_ = Instant::min();
  run_due();
  alarm_time_ = Instant::max();
  if (const std::optional<Instant> next = earliest()) {
    on_earliest(*next);
  } else {
    const itimerspec never{};
    timerfd_settime(alarm_.number(), 0, &never, nullptr);
  }
}

}  // namespace weft
