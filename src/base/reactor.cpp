#include "base/reactor.hpp"

#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/kernel.hpp"

namespace weft {

void WakingTimers::on_earliest(Instant deadline) {
  if (deadline >= due_.load()) return;
  due_ = deadline;
  reactor_.wake_by(deadline);
}

// It stays due until the end, so that an action which throws loses no timer.
void WakingTimers::run_if_due(Instant now) {
  if (now < due_.load()) return;
  run_due();
  due_ = earliest().value_or(Instant::max());
}

Status Reactor::Registration::start(const Descriptor& descriptor, std::uint32_t events) {
  if (number_ == descriptor.number() && events_ == events) return {};
  stop();
  epoll_event event{.events = events, .data = {.u64 = id_}};
  if (kernel::epoll_ctl(reactor_.epoll_.number(), EPOLL_CTL_ADD, descriptor.number(), &event) != 0)
    return fail_with_errno();
  events_ = events;
  number_ = descriptor.number();
  return {};
}

void Reactor::Registration::stop() {
  if (number_ < 0) return;
  kernel::epoll_ctl(reactor_.epoll_.number(), EPOLL_CTL_DEL, std::exchange(number_, -1), nullptr);
}

Reactor::Watch::Watch(Reactor& reactor, std::function<void()> action)
    : Registration(reactor, ++reactor.last_id_), action_(std::move(action)) {
  reactor_.watches_.emplace(id_, this);
}

Reactor::Watch::~Watch() { reactor_.watches_.erase(id_); }

Result<std::unique_ptr<Reactor>> Reactor::create() {
  WEFT_TRY(epoll, Descriptor::adopt(kernel::epoll_create1(EPOLL_CLOEXEC)));
  WEFT_TRY(alarm, Descriptor::adopt(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)));
  // By its edge, so that it need not be read.
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.u64 = alarm_id}};
  if (kernel::epoll_ctl(epoll.number(), EPOLL_CTL_ADD, alarm.number(), &event) != 0)
    return fail_with_errno();
  auto reactor = std::make_unique<Reactor>();
  reactor->epoll_ = std::move(epoll);
  reactor->alarm_ = std::move(alarm);
  return reactor;
}

// The alarm is only ever moved forward in a hurry. One that rings early finds nothing due.
void Reactor::wake_by(Instant deadline) {
  if (deadline >= alarm_time_.load()) return;
  const Lock held(leaf_);
  if (deadline >= alarm_time_.load()) return;
  alarm_time_ = deadline;
  constexpr std::int64_t second = 1'000'000'000;
  const std::int64_t time = Duration{deadline.time_since_epoch()}.count();
  const itimerspec setting{.it_value = {.tv_sec = time / second, .tv_nsec = time % second}};
  timerfd_settime(alarm_.number(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void Reactor::defer(std::function<void()> errand) {
  {
    const Lock held(leaf_);
    errands_.push_back(std::move(errand));
    has_errands_ = true;
  }
  interrupt();
}

Reactor::Ready Reactor::wait(Instant deadline) {
  const Instant start = now();
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(std::max(deadline, start) - start);
  std::array<epoll_event, std::tuple_size_v<decltype(Ready::watches)>> events;
  const int count =
      kernel::epoll_wait(epoll_.number(), events.data(), events.size(),
                         left.count() < INT_MAX ? static_cast<int>(left.count()) : -1);
  // The program has taken the descriptor. Nothing will wake us again, but we must not spin.
  constexpr useconds_t nap = 100'000;
  if (count < 0 && errno != EINTR) usleep(nap);
  Ready ready;
  for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
    const std::uint64_t id = event.data.u64;
    if (id == alarm_id) {
      const Lock held(leaf_);
      alarm_time_ = Instant::max();
    } else if (id < alarm_id) {
      ready.callers |= std::uint64_t{1} << id;
    } else {
      ready.watches[ready.count++] = id;
    }
  }
  return ready;
}

void Reactor::dispatch(const Ready& ready) {
  for (const std::uint64_t id : std::span(ready.watches).first(ready.count)) {
    const auto found = watches_.find(id);
    if (found == watches_.end() || found->second->number_ < 0) continue;
    const std::function<void()> action = found->second->action_;
    action();
  }
}

void Reactor::run_errands() {
  while (has_errands_) {
    std::vector<std::function<void()>> errands;
    {
      const Lock held(leaf_);
      errands.swap(errands_);
      has_errands_ = false;
    }
    for (const std::function<void()>& errand : errands) {
      try {
        errand();
      } catch (const std::bad_alloc&) {
        // It is lost as a packet would be, but the others are not.
      }
    }
  }
}

}  // namespace weft
