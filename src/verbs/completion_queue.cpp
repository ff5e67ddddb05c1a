#include "verbs/completion_queue.hpp"

#include <bit>

#include "base/timers.hpp"
#include "inspect/explain.hpp"
#include "verbs/device.hpp"

namespace weft::verbs {
namespace {

using inspect::refuse;

// Adapters round up to one less than a power of two, and programs have come to rely on it.
std::uint32_t capacity_for(std::int64_t entries) {
  return std::min(std::bit_ceil(static_cast<std::uint32_t>(entries) + 1) - 1, limits::cq_entries);
}

Status check_size(std::int64_t entries, const char* call) {
  if (entries >= 1 && entries <= limits::cq_entries) return {};
  return refuse(EINVAL, "{}: cqe is {}; it must be from 1 to {}", call, entries,
                limits::cq_entries);
}

}  // namespace

Result<std::unique_ptr<CompletionQueue>> CompletionQueue::create(Context& context,
                                                                 const Options& options) {
  WEFT_CHECK(check_size(options.entries, "ibv_create_cq"));
  if (options.vector < 0 || options.vector >= limits::completion_vectors) {
    return refuse(EINVAL, "ibv_create_cq: comp_vector is {}; the device has {}", options.vector,
                  limits::completion_vectors);
  }
  return std::make_unique<CompletionQueue>(context, options);
}

CompletionQueue::CompletionQueue(Context& context, const Options& options)
    : Object(context),
      member_(device().engines.first()),
      timestamps_(options.timestamps),
      capacity_(capacity_for(options.entries)),
      mask_(std::bit_ceil(capacity_) - 1),
      entries_(mask_ + 1),
      channel_(options.channel),
      parent_(options.parent) {}

Status CompletionQueue::resize(std::int64_t entries) {
  WEFT_CHECK(check_size(entries, "ibv_resize_cq"));
  if (entries < size()) {
    return refuse(EINVAL, "ibv_resize_cq: {} entries cannot hold the {} completions not yet polled",
                  entries, size());
  }
  const std::uint32_t capacity = capacity_for(entries);
  LazyArray<Completion> resized(std::bit_ceil(capacity));
  for (std::uint32_t index = 0; index < size(); ++index) {
    resized[index] = entries_[(oldest_ + index) & mask_];
  }
  entries_ = std::move(resized);
  capacity_ = capacity;
  mask_ = std::bit_ceil(capacity) - 1;
  oldest_ = 0;
  return {};
}

void CompletionQueue::arm(bool solicited_only) {
  armed_ = std::max(armed_, solicited_only ? Armed::for_solicited : Armed::for_any);
  for (std::uint32_t age = 0; age < size() && armed_ != Armed::no; ++age) {
    const Completion& entry = from_newest(age);
    if (entry.news == Completion::News::announced) break;
    const bool solicited =
        entry.news == Completion::News::solicited || entry.wc.status != IBV_WC_SUCCESS;
    if (!solicited && armed_ == Armed::for_solicited) continue;
    if (overseer_ != nullptr && !overseer_->may_announce_old(*this)) break;
    notify(solicited);
  }
  if (!channel_) return;
  channel_->last_armed.store(this, std::memory_order_release);
  member_.engine().leader().expect_sleep();
}

bool CompletionQueue::holds_message_for(wire::Qpn qp) const {
  constexpr std::uint32_t newest = 1024;
  for (std::uint32_t age = 0; age < std::min(size(), newest); ++age) {
    const ibv_wc& wc = from_newest(age).wc;
    if (wc.qp_num == qp.value && wc.status == IBV_WC_SUCCESS && (wc.opcode & IBV_WC_RECV) != 0)
      return true;
  }
  return false;
}

void CompletionQueue::withdraw_events() {
  Object::withdraw_events();
  if (!channel_) return;
  CompletionQueue* self = this;
  channel_->last_armed.compare_exchange_strong(self, nullptr);
  channel_->events().remove_if([this](CompletionQueue* cq) { return cq == this; });
}

void CompletionQueue::notify(bool solicited) {
  if (armed_ == Armed::for_solicited && !solicited) return;
  armed_ = Armed::no;
  from_newest(0).news = Completion::News::announced;
  if (channel_ && (overseer_ == nullptr || !overseer_->defers_event(*this))) announce();
}

void CompletionQueue::on_overrun() {
  if (overrun_.exchange(true)) return;
  inspect::explain(
      "IBV_EVENT_CQ_ERR: a CQ of {} entries overran and is dead. Make it as large as all the "
      "queues that complete on it, or poll it sooner",
      capacity_);
  raise(IBV_EVENT_CQ_ERR);
}

std::uint64_t CompletionQueue::clock_now() {
  return Duration{Clock::now().time_since_epoch()}.count();
}

}  // namespace weft::verbs
