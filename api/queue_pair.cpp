// Making, draining and destroying queue pairs.
#include <algorithm>

#include "queue_pair_state.hpp"

namespace weft::inline v1 {
namespace detail {
namespace {

constexpr const char* creating = "ibv_create_qp";
constexpr std::uint32_t longest_silent_run = 16;
constexpr std::uint32_t most_inline_bytes = 4096;

Status check_sizes(const QueueOptions& options, const Capabilities& device) {
  const std::uint32_t deepest =
      std::min<std::uint32_t>(device.max_queue_depth, WorkQueue::receive_bit / 2);
  if (options.send_depth == 0 || options.send_depth > deepest) {
    return fail(creating, EINVAL, "send_depth is 0 or above the device's max_queue_depth");
  }
  if (options.receive_depth > deepest) {
    return fail(creating, EINVAL, "receive_depth is above the device's max_queue_depth");
  }
  if (options.parts == 0 || options.parts > std::min(device.max_parts, Gather::most_parts)) {
    return fail(creating, EINVAL, "parts is 0 or above the device's max_parts");
  }
  return {};
}

}  // namespace

Result<QueuePlan> QueuePlan::make(const Domain& domain, const QueueOptions& options) {
  const Capabilities& device = domain.device().capabilities();
  WEFT_CHECK(check_sizes(options, device));
  const std::uint32_t silent_run =
      std::min(longest_silent_run, device.max_queue_depth - options.send_depth);
  std::uint32_t receives = options.receive_depth;
  if (options.shared_receives != nullptr) {
    const SharedQueueState& shared = Internals::state(*options.shared_receives);
    if (shared.domain.native() != domain.native()) {
      return fail(creating, EINVAL, "shared_receives is of another domain");
    }
    receives = shared.slots.depth();
  }
  if (options.completions == nullptr) {
    WEFT_TRY(own, CompletionQueue::create(domain, {options.send_depth + silent_run + receives}));
    return QueuePlan{Internals::share(domain), std::move(own), options, silent_run};
  }
  if (options.completions->native()->context != domain.device().native()) {
    return fail(creating, EXDEV, "completions is of another device");
  }
  return QueuePlan{Internals::share(domain), Internals::share(*options.completions), options,
                   silent_run};
}

QueuePairState::QueuePairState(QueuePlan plan, ibv_qp_type type)
    : domain(std::move(plan.domain)),
      completions(std::move(plan.completions)),
      queue(Internals::state(completions)),
      shared_receives(plan.options.shared_receives == nullptr
                          ? nullptr
                          : Internals::shared(*plan.options.shared_receives)),
      sends(plan.options.send_depth + plan.silent_run, plan.options.parts, false),
      own_receives(shared_receives ? 0 : plan.options.receive_depth, plan.options.parts, true),
      receives(shared_receives ? shared_receives->slots : own_receives),
      context(plan.options.context),
      type_(type),
      device_(domain.device().capabilities()),
      native_domain_(domain.native()),
      silent_run_(plan.silent_run),
      wished_inline_(std::min(plan.options.inline_bytes, most_inline_bytes)),
      requests_(BatchBase::capacity),
      lists_(BatchBase::capacity * sends.parts),
      copies_(BatchBase::capacity * wished_inline_) {}

QueuePairState::~QueuePairState() {
  for (Watcher* const observer : std::exchange(observers, {})) observer->on_gone();
  flush_requests();
  for (Slot* slot = queue.ready.front(); slot != nullptr;) {
    Slot& each = *std::exchange(slot, slot->next);
    if (each.owner == this) queue.discard(each);
  }
  for (const WorkQueue* const reserved : reservations_) queue.unreserve(*reserved);
}

Status QueuePairState::reserve() {
  for (const WorkQueue* const work : {&sends, &receives}) {
    WEFT_CHECK(queue.reserve(*work));
    reservations_.push_back(work);
  }
  return {};
}

Status QueuePairState::attach() {
  // No call tells how much inline data a device takes.
  for (inline_limit = wished_inline_;; inline_limit /= 2) {
    ibv_qp_init_attr attributes{
        .send_cq = queue.native(),
        .recv_cq = queue.native(),
        .srq = shared_receives ? shared_receives->native.get() : nullptr,
        .cap = {sends.depth(), shared_receives ? 0 : std::max(own_receives.depth(), 1U),
                sends.parts, shared_receives ? 0 : own_receives.parts, inline_limit},
        .qp_type = type_};
    native = create_native(attributes);
    if (native != nullptr) break;
    if (errno == EOPNOTSUPP) return fail_with_errno(creating, "the type of queue pair");
    if (errno != EINVAL || inline_limit == 0) return fail_with_errno(creating);
  }
  queue.enrol(native->qp_num, *this);
  unsignalled_ = 0;
  send_failed_ = false;
  return can_receive ? post_waiting_receives() : Status();
}

Status QueuePairState::detach() {
  can_send = can_receive = false;
  if (native == nullptr) return {};
  ibv_qp_attr stopped{.qp_state = IBV_QPS_ERR};
  if (ibv_modify_qp(native, &stopped, IBV_QP_STATE) == 0 && !starting) {
    if (shared_receives) await_last_receive(*native);
    settle([&] { return awaited_sends_ + awaited_receives_ == 0; });
  }
  // Some devices drop a queue pair's entries when it is destroyed, and others leave them.
  const auto take_entries = [&] { settle([&] { return !queue.harvest(); }); };
  take_entries();
  const std::uint32_t number = native->qp_num;
  const Status destroyed = destroy_native();
  native = nullptr;
  take_entries();
  queue.dismiss(number);
  awaited_sends_ = awaited_receives_ = 0;
  starting = false;
  while (!sends.posted.empty()) fail_request(*sends.posted.front(), IBV_WC_WR_FLUSH_ERR);
  end_grants();
  queue.keep_readable();
  return destroyed;
}

void QueuePairState::flush_requests() {
  while (!own_receives.posted.empty()) {
    fail_request(*own_receives.posted.front(), IBV_WC_WR_FLUSH_ERR);
  }
}

BatchBase::~BatchBase() {
  while (size() != 0) take_back();
}

Posted BatchBase::post() { return state().post_staged(); }
Buffer BatchBase::take_back() { return state().unstage(); }
std::size_t BatchBase::size() const { return state().staged.size(); }

}  // namespace detail

bool QueuePair::has_room(std::size_t requests) {
  return static_cast<bool>(state().make_room("has_room", requests));
}

std::size_t QueuePair::posted_receives() const { return state().receives.posted.size(); }
std::size_t QueuePair::inline_limit() const { return state().inline_limit; }
const Domain& QueuePair::domain() const { return state().domain; }
const CompletionQueue& QueuePair::completions() const { return state().completions; }
void QueuePair::set_context(void* context) { state().context = context; }
ibv_qp* QueuePair::native() const { return state().native; }

Batch<ReliableVerbs> ReliableQueuePair::batch() {
  return Batch<ReliableVerbs>(detail::Internals::shared(*this));
}

}  // namespace weft::inline v1
