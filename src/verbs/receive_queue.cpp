#include "verbs/receive_queue.hpp"

#include <bit>

#include "inspect/explain.hpp"
#include "verbs/device.hpp"
#include "verbs/queue_pair.hpp"

namespace weft::verbs {
namespace {

using inspect::refuse;

Status check_depth(std::uint32_t requests, const char* call) {
  if (requests >= 1 && requests <= limits::requests_per_queue) return {};
  return refuse(EINVAL, "{}: max_wr is {}; it must be from 1 to {}", call, requests,
                limits::requests_per_queue);
}

}  // namespace

ReceiveQueue::ReceiveQueue(std::uint32_t requests, std::uint32_t max_sges)
    : capacity_(requests == 0 ? 0 : std::bit_ceil(requests)),
      max_sges_(std::max(max_sges, 1U)),
      entries_(std::size_t{capacity_} * (1 + max_sges_)) {}

Status ReceiveQueue::refuse_post(const ibv_recv_wr& request) const {
  if (static_cast<std::uint32_t>(request.num_sge) > max_sges_) {
    return refuse(EINVAL, "a receive has num_sge {}, and its queue was made for {}",
                  request.num_sge, max_sges_);
  }
  return refuse(ENOMEM,
                "a receive queue of {} entries is full: {} receives wait for messages, and the "
                "rest for their completions to be polled",
                capacity_, size());
}

void ReceiveQueue::clear() {
  oldest_ = end_ = 0;
  occupancy_ = {};
}

void ReceiveQueue::resize(std::uint32_t requests) {
  ReceiveQueue resized(requests, max_sges_);
  for (std::uint32_t index = oldest_; index != end_; ++index) {
    std::copy_n(entry_at(index), 1 + max_sges_, resized.entry_at(index));
  }
  entries_ = std::move(resized.entries_);
  capacity_ = resized.capacity_;
  mask_ = resized.mask_;
}

Result<std::unique_ptr<SharedReceiveQueue>> SharedReceiveQueue::create(Domain& domain,
                                                                       const ibv_srq_attr& sizes,
                                                                       XrcDomain* xrc,
                                                                       CompletionQueue* cq) {
  WEFT_CHECK(check_depth(sizes.max_wr, "ibv_create_srq"));
  if (sizes.max_sge > limits::sges) {
    return refuse(EINVAL, "ibv_create_srq: max_sge is {}; the limit is {}", sizes.max_sge,
                  limits::sges);
  }
  if (domain.device().shared_queues.full()) {
    return refuse(ENOMEM, "ibv_create_srq: the process has all of its {} SRQs",
                  limits::shared_receive_queues);
  }
  Engines& engines = domain.device().engines;
  const Hold held(engines.first().mutex());
  auto queue = std::make_unique<SharedReceiveQueue>(domain, sizes, xrc, cq);
  if (xrc != nullptr) engines.join({&queue->member(), &cq->member()}, &engines.first());
  return queue;
}

SharedReceiveQueue::SharedReceiveQueue(Domain& domain, const ibv_srq_attr& sizes, XrcDomain* xrc,
                                       CompletionQueue* cq)
    : Object(domain.context()),
      domain_(&domain),
      xrc_(xrc),
      cq_(cq),
      member_(device().engines.first()),
      queue_(sizes.max_wr, sizes.max_sge),
      number_(device().shared_queues.add(*this)) {}

SharedReceiveQueue::~SharedReceiveQueue() {
  const Hold held(device().engines.first().mutex());
  device().shared_queues.remove(number_);
  if (!xrc_) return;
  device().backend.on_destroying(*this);
  // XRC queue pairs do not keep an SRQ alive, though one may be half way through a message.
  device().queue_pairs.for_each([this](QueuePair& qp) {
    if (qp.xrc_domain() != nullptr) qp.receiver().forget(*this);
  });
  cq_->purge([this](const Completion& entry) { return entry.queue == &queue_.occupancy(); });
}

Status SharedReceiveQueue::modify(const ibv_srq_attr& attributes, int mask) {
  if ((mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT)) != 0) {
    return refuse(EINVAL, "ibv_modify_srq: the mask {:#x} has unknown bits", mask);
  }
  const bool resizing = (mask & IBV_SRQ_MAX_WR) != 0;
  const std::uint32_t depth = resizing ? attributes.max_wr : queue_.capacity();
  const std::uint32_t limit = (mask & IBV_SRQ_LIMIT) != 0 ? attributes.srq_limit : limit_;
  WEFT_CHECK(check_depth(depth, "ibv_modify_srq"));
  if (depth < queue_.occupancy().used) {
    return refuse(EINVAL, "ibv_modify_srq: max_wr {} cannot hold the {} receives outstanding",
                  depth, queue_.occupancy().used);
  }
  if (limit > depth) {
    return refuse(EINVAL, "ibv_modify_srq: srq_limit {} is above max_wr {}", limit, depth);
  }
  if (resizing) queue_.resize(depth);
  limit_ = limit;
  return {};
}

}  // namespace weft::verbs
