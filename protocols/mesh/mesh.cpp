#include "protocols/mesh/mesh.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>

#include "protocols/mesh/neighbour.hpp"

namespace weft::mesh {

using namespace std::chrono_literals;

Result<std::unique_ptr<Mesh>> Mesh::open(const Domain& domain, const Address& local,
                                         const ConnectionOptions& options, std::size_t neighbours,
                                         Reception reception) {
  if (local.is_wildcard()) {
    return fail("listen", EINVAL, "peers know a node by its address, which cannot be a wildcard");
  }
  // Not every device can make a completion queue larger later.
  const std::size_t capacity =
      neighbours * (options.queues.send_depth + options.queues.receive_depth);
  WEFT_TRY(queue,
           CompletionQueue::create(domain, {.capacity = static_cast<std::uint32_t>(capacity)}));
  WEFT_TRY(listener, listen(local));
  std::unique_ptr<Mesh> mesh(
      new Mesh(std::move(queue), std::move(listener), options, std::move(reception)));
  WEFT_CHECK(mesh->watch_descriptors());
  return mesh;
}

Mesh::Mesh(CompletionQueue queue, Listener listener, const ConnectionOptions& options,
           Reception reception)
    : queue_(std::move(queue)),
      listener_(std::move(listener)),
      options_(options),
      reception_(std::move(reception)) {
  options_.queues.completions = &queue_;
  options_.source = address().with_port(0);
}

Status Mesh::watch_descriptors() {
  timer_ = UniqueFd(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  if (!timer_) return fail("timerfd_create", errno);
  epoll_ = UniqueFd(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll_) return fail("epoll_create1", errno);
  for (const int descriptor : {listener_.fd(), queue_.fd(), timer_.number()}) {
    epoll_event event{.events = EPOLLIN, .data = {.fd = descriptor}};
    if (epoll_ctl(fd(), EPOLL_CTL_ADD, descriptor, &event) != 0) return fail("epoll_ctl", errno);
  }
  return {};
}

Status Mesh::dispatch() {
  std::array<epoll_event, 3> events{};
  const auto ready = std::span(events).first(
      std::max(epoll_wait(fd(), events.data(), static_cast<int>(events.size()), 0), 0));
  const auto is_ready = [&](int descriptor) {
    return std::ranges::any_of(ready, [&](const auto& each) { return each.data.fd == descriptor; });
  };
  // Requests come first: one that is already here saves an attempt, and a collision with it.
  if (is_ready(listener_.fd())) WEFT_CHECK(take_requests());
  if (is_ready(timer_.number())) ring_alarms();
  WEFT_CHECK(queue_.dispatch(
      [](Completion& done) { static_cast<Neighbour*>(done.context())->complete(done); }));
  settle();
  return {};
}

void Mesh::settle() {
  while (!woken_.empty()) {
    Neighbour* const neighbour = woken_.back();
    woken_.pop_back();
    neighbour->settle();
  }
}

Status Mesh::take_requests() {
  // So that a flood of requests cannot starve the connections.
  constexpr int most = 16;
  for (int taken = 0; taken < most; ++taken) {
    auto request = listener_.poll();
    if (!request) return request.error().code == ENODEV ? request.status() : Status();
    if (!*request) break;
    reception_(**request);
  }
  return {};
}

void Mesh::ring_alarms() {
  const Clock::time_point now = Clock::now();
  while (!alarms_.empty() && alarms_.begin()->first <= now) alarms_.begin()->second->on_alarm();
  set_timer();
}

/// This also makes the timer unreadable.
void Mesh::set_timer() {
  itimerspec setting{};
  if (!alarms_.empty()) {
    const Clock::duration when = alarms_.begin()->first.time_since_epoch();
    setting.it_value = {when / 1s, (when % 1s) / 1ns};
  }
  timerfd_settime(timer_.number(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

}  // namespace weft::mesh
