#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <ctime>

#include "queue_pair_state.hpp"

namespace weft::inline v1 {
namespace detail {
namespace {

/// So that one busy queue cannot starve the rest of an event loop.
constexpr std::size_t dispatch_limit = 256;
constexpr std::uint32_t polls_per_clock_reading = 64;

Status add_to(const UniqueFd& epoll, int descriptor, void* meaning) {
  epoll_event event{.events = EPOLLIN, .data = {.ptr = meaning}};
  return check("epoll_ctl", epoll_ctl(epoll.number(), EPOLL_CTL_ADD, descriptor, &event));
}

}  // namespace

Status CompletionState::open(std::uint32_t capacity) {
  ibv_context* const context = domain.device().native();
  channel_.reset(ibv_create_comp_channel(context));
  if (!channel_) return fail_with_errno("ibv_create_comp_channel");
  WEFT_CHECK(make_nonblocking(channel_->fd));
  native_.reset(ibv_create_cq(context, static_cast<int>(capacity), nullptr, channel_.get(), 0));
  if (!native_) return fail_with_errno("ibv_create_cq", errno == EINVAL ? "capacity" : "");
  WEFT_CHECK(adopt(bell_, "eventfd", eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)));
  WEFT_CHECK(adopt(epoll_, "epoll_create1", epoll_create1(EPOLL_CLOEXEC)));
  WEFT_CHECK(add_to(epoll_, channel_->fd, &channel_));
  return add_to(epoll_, bell_.number(), &bell_);
}

Status CompletionState::reserve(const WorkQueue& queue) {
  if (!users_.contains(&queue)) {
    const auto needed = static_cast<int>(reserved_ + queue.depth());
    if (needed > native_->cqe && ibv_resize_cq(native(), 2 * needed) != 0) {
      WEFT_CHECK(check("ibv_resize_cq", ibv_resize_cq(native(), needed),
                       "the completion queue's capacity is used up"));
    }
    reserved_ = needed;
  }
  ++users_[&queue];
  return {};
}

void CompletionState::unreserve(const WorkQueue& queue) {
  if (--users_[&queue] != 0) return;
  users_.erase(&queue);
  reserved_ -= queue.depth();
}

void CompletionState::enrol(std::uint32_t number, QueuePairState& queue_pair) {
  queue_pairs_[number] = &queue_pair;
}

void CompletionState::dismiss(std::uint32_t number) {
  queue_pairs_.erase(number);
  last_found_ = nullptr;
}

QueuePairState* CompletionState::find(std::uint32_t number) {
  if (last_found_ != nullptr && number == last_number_) [[likely]]
    return last_found_;
  const auto found = queue_pairs_.find(number);
  last_number_ = number;
  return last_found_ = found == queue_pairs_.end() ? nullptr : found->second;
}

Status CompletionState::watch(int descriptor, Watcher& watcher) {
  return add_to(epoll_, descriptor, &watcher);
}

void CompletionState::unwatch(int descriptor) {
  epoll_ctl(epoll_.number(), EPOLL_CTL_DEL, descriptor, nullptr);
}

int CompletionState::fetch(Entries& entries, std::size_t most) {
  const int count =
      ibv_poll_cq(native(), static_cast<int>(std::min(most, entries.size())), entries.data());
  if (count < 0) health = fail("ibv_poll_cq", EIO, "the completion queue has failed");
  return count;
}

[[gnu::flatten, gnu::noinline]] void CompletionState::file(std::span<const ibv_wc> entries) {
  for (const ibv_wc& entry : entries) {
    if (QueuePairState* const owner = find(entry.qp_num)) owner->complete(entry);
  }
}

bool CompletionState::harvest(std::size_t most) {
  Entries entries;
  const int count = fetch(entries, most);
  if (count > 0) file(std::span(entries).first(count));
  return count > 0;
}

/// Plain messages go straight to the caller, because a reply waits for this path.
Result<std::size_t> CompletionState::poll(std::span<Completion> out) {
  if (!ready.empty()) return poll_ready(out);
  if (is_service_due()) {
    service_now_and_then();
    return poll_ready(out);
  }
  Entries entries;
  const int count = fetch(entries, out.size());
  int direct = 0;
  while (direct < count && last_found_ != nullptr && entries[direct].qp_num == last_number_ &&
         last_found_->complete_into(entries[direct], out[direct])) {
    ++direct;
  }
  if (direct == count) [[likely]]
    return count;
  if (count > 0) file(std::span(entries).subspan(direct, count - direct));
  return poll_ready(out, direct);
}

[[gnu::noinline]] Result<std::size_t> CompletionState::poll_ready(std::span<Completion> out,
                                                                  std::size_t count) {
  if (count == 0 && !refill(out.size())) WEFT_CHECK(health);
  while (count < out.size() && !ready.empty()) take(*ready.front(), out[count++]);
  return count;
}

void CompletionState::take(Slot& slot, Completion& out) {
  ready.remove(slot);
  Internals::hand_over(slot.completion, out, slot.owner->context);
  slot.stage = Slot::Stage::free;
  if (slot.home != nullptr) slot.home->free(slot);
}

void CompletionState::discard(Slot& slot) {
  Completion dropped;
  take(slot, dropped);
}

void CompletionState::arm() {
  armed_ = true;
  if (const int error = ibv_req_notify_cq(native(), 0)) health = check("ibv_req_notify_cq", error);
}

void CompletionState::acknowledge_events() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(channel_.get(), &queue, &context) == 0) {
    ibv_ack_cq_events(queue, 1);
    armed_ = false;
  } else if (errno != EAGAIN && errno != EINTR) {
    health = fail_with_errno("ibv_get_cq_event");
  }
}

[[gnu::noinline]] void CompletionState::service(int timeout) {
  needs_service = false;
  std::array<epoll_event, 32> events;
  const int count = epoll_wait(epoll_.number(), events.data(), events.size(), timeout);
  for (int index = 0; index < count; ++index) {
    void* const meaning = events[index].data.ptr;
    if (meaning == &channel_) {
      acknowledge_events();
    } else if (meaning == &bell_) {
      eventfd_t rings = 0;
      eventfd_read(bell_.number(), &rings);
      rung_ = false;
    } else {
      static_cast<Watcher*>(meaning)->on_ready();
    }
  }
}

bool CompletionState::is_service_due() {
  return ++polls_ % polls_per_clock_reading == 0 || needs_service;
}

/// A caller that only spins still hears of its connections, at one system call each clock tick.
[[gnu::noinline]] void CompletionState::service_now_and_then() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  if (std::exchange(last_tick_, now.tv_nsec) == now.tv_nsec && !needs_service) return;
  service(0);
  keep_readable();
}

bool CompletionState::refill(std::size_t most) {
  if (!ready.empty()) return true;
  if (is_service_due()) service_now_and_then();
  while (ready.empty() && harvest(most)) {
  }
  return !ready.empty();
}

/// False only if the device's queue was empty after it had been armed.
bool CompletionState::refill_or_arm() {
  while (ready.empty()) {
    if (harvest()) continue;
    if (armed_) return false;
    arm();
  }
  return true;
}

bool CompletionState::step(Waiting& waiting) {
  if (is_service_due()) {
    // What this changes must be looked at before any sleep.
    service_now_and_then();
    return true;
  }
  constexpr int polls_per_step = 16;
  for (int poll = 0; poll < polls_per_step; ++poll) {
    if (harvest()) return !waiting.deadline.has_passed();
  }
  const Clock::time_point now = Clock::now();
  if (now >= waiting.deadline.when() || !health) {
    service(0);
    return false;
  }
  if (!waiting.spin_end) waiting.spin_end = now + spin_;
  if (now < *waiting.spin_end) return true;
  if (armed_) {
    service(waiting.deadline.poll_timeout());
  } else {
    arm();
  }
  return true;
}

std::size_t CompletionState::each(bool arm, Callback callback, const void* handler) {
  // Also runs if the handler throws.
  struct Leaving {
    CompletionState& queue;
    bool was_dispatching;
    bool unfinished;
    ~Leaving() {
      queue.dispatching_ = was_dispatching;
      if (unfinished) queue.keep_readable();
    }
  } leaving{*this, dispatching_, arm};
  if (arm) {
    dispatching_ = true;
    service(0);
  }
  for (std::size_t count = 0; count < dispatch_limit; ++count) {
    if (!(arm ? refill_or_arm() : refill(harvest_batch))) {
      leaving.unfinished = false;
      return count;
    }
    Completion completion;
    take(*ready.front(), completion);
    callback(handler, completion);
  }
  return dispatch_limit;
}

int CompletionState::watched_descriptor() {
  if (!std::exchange(watched_, true)) keep_readable();
  return epoll_.number();
}

void CompletionState::keep_readable() {
  if (!watched_ || dispatching_ || rung_) return;
  rung_ = true;
  eventfd_write(bell_.number(), 1);
}

}  // namespace detail

Result<CompletionQueue> CompletionQueue::create(const Domain& domain, CompletionOptions options) {
  auto state = std::make_shared<detail::CompletionState>(domain, options.spin);
  WEFT_CHECK(state->open(options.capacity));
  return CompletionQueue(std::move(state));
}

[[gnu::flatten]] Result<std::size_t> CompletionQueue::poll(std::span<Completion> out) const {
  return state().poll(out);
}

Result<std::size_t> CompletionQueue::wait(std::span<Completion> out, Deadline deadline) const {
  state().wait_until([&] { return !state().ready.empty(); }, deadline);
  return poll(out);
}

Result<std::size_t> CompletionQueue::each(bool arm, Callback callback, const void* handler) const {
  // The handler may destroy the last owner of this queue.
  const auto self = detail::Internals::shared(*this);
  const std::size_t count = self->each(arm, callback, handler);
  if (count == 0) WEFT_CHECK(self->health);
  return count;
}

int CompletionQueue::fd() const { return state().watched_descriptor(); }
const Domain& CompletionQueue::domain() const { return state().domain; }
ibv_cq* CompletionQueue::native() const { return state().native(); }

}  // namespace weft::inline v1
