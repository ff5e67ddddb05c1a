#include "rsocket/service.hpp"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include <climits>
#include <csignal>

#include "base/kernel.hpp"
#include "base/own_thread.hpp"
#include "rsocket/forks.hpp"
#include "rsocket/socket.hpp"

namespace weft::rs {
namespace {

using namespace std::chrono_literals;

constexpr int leaving_tick_us = 500;

constexpr Token cm_source{UINTPTR_MAX};
constexpr Token completion_source{UINTPTR_MAX - 1};
constexpr Token bell_source{UINTPTR_MAX - 2};

constinit std::atomic<Service*> running{nullptr};
constinit std::mutex starting;
// A forked child must not touch what its parent left.
constinit Service* inherited = nullptr;

Token token_of(void* context) { return Token{reinterpret_cast<std::uintptr_t>(context)}; }

Status add_to(const HiddenFile& epoll, int descriptor, Token token) {
  epoll_event event{EPOLLIN, {.ptr = as_context(token)}};
  WEFT_CHECK(checked(fcntl(descriptor, F_SETFL, O_NONBLOCK)));
  return checked(kernel::epoll_ctl(epoll.number(), EPOLL_CTL_ADD, descriptor, &event));
}

// This runs before libibverbs takes its own leave, since we depend on that library.
[[gnu::destructor]] void take_leave_at_exit() { Service::take_leave(); }

}  // namespace

void Service::abandon_inherited() {
  if (Service* const parents = running.exchange(nullptr)) inherited = parents;
  std::construct_at(&starting);
}

Result<Service*> Service::get() {
  notice_fork();
  if (running == nullptr) own_thread::prepare();
  const std::lock_guard held(starting);
  if (running == nullptr) {
    auto service = std::make_unique<Service>();
    WEFT_CHECK(service->start());
    running = service.release();
  }
  return running.load();
}

Status Service::start() {
  WEFT_CHECK(own(cm_events_, rdma_create_event_channel()));
  int count = 0;
  const std::unique_ptr<ibv_context*, void (*)(ibv_context**)> list(rdma_get_devices(&count),
                                                                    rdma_free_devices);
  if (!list || count == 0) return list ? fail(ENODEV) : fail_with_errno();
  devices_.assign(list.get(), list.get() + count);
  Descriptor::hide(cm_events_->fd);
  WEFT_CHECK(epoll_.adopt(kernel::epoll_create1(EPOLL_CLOEXEC)));
  WEFT_CHECK(bell_.adopt(eventfd(0, EFD_CLOEXEC)));
  WEFT_CHECK(add_to(epoll_, cm_events_->fd, cm_source));
  for (ibv_context* const device : devices_) {
    WEFT_CHECK(own(completions_.emplace_back(), ibv_create_comp_channel(device)));
    Descriptor::hide(completions_.back()->fd);
    WEFT_CHECK(add_to(epoll_, completions_.back()->fd, completion_source));
  }
  WEFT_CHECK(add_to(epoll_, bell_.number(), bell_source));

  WEFT_TRY(thread, own_thread::start<&Service::run>(*this));
  return returned(pthread_detach(thread));
}

Token Service::enrol(std::weak_ptr<Socket> socket) {
  const std::lock_guard held(mutex_);
  const Token token{++last_token_};
  members_[token].socket = std::move(socket);
  return token;
}

void Service::forget(Token token) {
  set_timer(token, std::nullopt);
  const std::lock_guard held(mutex_);
  members_.erase(token);
}

std::shared_ptr<Socket> Service::find(Token token) {
  const std::lock_guard held(mutex_);
  const auto found = members_.find(token);
  return found == members_.end() ? nullptr : found->second.socket.lock();
}

Result<Owned<rdma_cm_id>> Service::make_id(Token token) {
  const std::lock_guard held(mutex_);
  if (!cm_events_) return fail(ENODEV);
  rdma_cm_id* id = nullptr;
  WEFT_CHECK(checked(rdma_create_id(cm_events_.get(), &id, as_context(token), RDMA_PS_TCP)));
  return Owned<rdma_cm_id>(id);
}

ibv_context* Service::device_for(Address local) const {
  rdma_cm_id* made = nullptr;
  if (!has_several_devices() || rdma_create_id(nullptr, &made, nullptr, RDMA_PS_UDP) != 0)
    return devices_[0];
  const Owned<rdma_cm_id> id(made);
  local.port = 0;
  const bool bound = rdma_bind_addr(made, local.native().get()) == 0;
  return bound && id->verbs != nullptr ? id->verbs : devices_[0];
}

Result<Owned<ibv_cq>> Service::make_queue(ibv_context* device, Token token, int entries) {
  const std::lock_guard held(mutex_);
  const std::size_t index = std::ranges::find(devices_, device) - devices_.begin();
  if (index >= completions_.size()) return fail(ENODEV);
  Owned<ibv_cq> queue;
  WEFT_CHECK(
      own(queue, ibv_create_cq(device, entries, as_context(token), completions_[index].get(), 0)));
  return queue;
}

Status Service::watch(Token token, const HiddenFile& file) {
  return add_to(epoll_, file.number(), token);
}

void Service::unwatch(const HiddenFile& file) {
  kernel::epoll_ctl(epoll_.number(), EPOLL_CTL_DEL, file.number(), nullptr);
}

void Service::set_timer(Token token, const Deadline& due) {
  const std::lock_guard held(mutex_);
  const auto member = members_.find(token);
  if (member == members_.end()) return;
  if (const Deadline before = std::exchange(member->second.timer, due))
    timers_.erase({*before, token});
  if (!due) return;
  const auto entry = timers_.emplace(*due, token).first;
  if (entry == timers_.begin()) ring(bell_.number());
}

// The caller takes no lock, because a signal handler that calls exit may have interrupted a holder.
void Service::take_leave() {
  notice_fork();
  Service* const service = running;
  if (service == nullptr) return;
  const NoCancel guard;
  service->leaving_ = true;
  ring(service->bell_.number());
  const Instant give_up = Clock::now() + closing_time;
  while (!service->leaver_.sleep(give_up) && Clock::now() < give_up) {
  }
}

bool Service::all_have_left() {
  std::vector<std::weak_ptr<Socket>> sockets;
  {
    const std::lock_guard held(mutex_);
    for (const auto& [token, member] : members_) sockets.push_back(member.socket);
  }
  bool all = true;
  for (const auto& entry : sockets) {
    if (const std::shared_ptr<Socket> socket = entry.lock()) all &= socket->take_leave();
  }
  return all;
}

void Service::leave() {
  while (!all_have_left()) {
    take_cm_event();
    usleep(leaving_tick_us);
  }
  const std::lock_guard held(mutex_);
  completions_.clear();
  cm_events_.reset();
}

void Service::run() {
  prctl(PR_SET_NAME, "weft-rsockets");
  for (bool serving = true; serving;) {
    try {
      serving = step();
    } catch (const std::bad_alloc&) {
      // What was being set up has been dropped, and its peer has been told so.
    }
  }
  leaver_.wake();
}

bool Service::step() {
  if (leaving_) {
    leave();
    return false;
  }
  std::array<epoll_event, 16> events{};
  const int count = kernel::epoll_wait(epoll_.number(), events.data(), events.size(), run_timers());
  for (int index = 0; index < count; ++index) dispatch(token_of(events[index].data.ptr));
  // Any other error means that the program has taken our descriptor.
  return count >= 0 || errno == EINTR;
}

void Service::dispatch(Token source) {
  if (source == cm_source) {
    take_cm_event();
  } else if (source == completion_source) {
    take_completion_event();
  } else if (source == bell_source) {
    eventfd_t rings = 0;
    eventfd_read(bell_.number(), &rings);
  } else if (const std::shared_ptr<Socket> socket = find(source)) {
    socket->on_readable();
  }
}

// Events are acknowledged before a socket is locked: the lock's holder may be waiting for that.
void Service::take_cm_event() {
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(cm_events_.get(), &event) != 0) return;
  const rdma_conn_param& terms = event->param.conn;
  const bool request = event->event == RDMA_CM_EVENT_CONNECT_REQUEST;
  const Token token = token_of((request ? event->listen_id : event->id)->context);
  CmEvent copy{
      event->event,
      event->status,
      Hello::parse({static_cast<const std::byte*>(terms.private_data), terms.private_data_len}),
      terms.initiator_depth,
      terms.responder_resources,
      Owned<rdma_cm_id>(request ? event->id : nullptr)};
  rdma_ack_cm_event(event);
  if (const std::shared_ptr<Socket> socket = find(token)) socket->on_cm_event(std::move(copy));
}

void Service::take_completion_event() {
  for (const Owned<ibv_comp_channel>& channel : completions_) {
    ibv_cq* queue = nullptr;
    void* context = nullptr;
    if (ibv_get_cq_event(channel.get(), &queue, &context) != 0) continue;
    ibv_ack_cq_events(queue, 1);
    if (const std::shared_ptr<Socket> socket = find(token_of(context)))
      socket->on_completion_event();
  }
}

int Service::run_timers() {
  for (;;) {
    std::unique_lock held(mutex_);
    if (timers_.empty()) return -1;
    const auto [due, token] = *timers_.begin();
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(due - Clock::now());
    if (left > 0ms) return std::min<long>(left.count(), INT_MAX);
    timers_.erase(timers_.begin());
    held.unlock();
    if (const std::shared_ptr<Socket> socket = find(token)) socket->on_timer();
  }
}

}  // namespace weft::rs
