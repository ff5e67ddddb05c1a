// Posted receives, for one queue pair or shared among many.
#pragma once

#include <span>

#include "verbs/completion_queue.hpp"
#include "verbs/keys.hpp"
#include "verbs/limits.hpp"
#include "wire/numbers.hpp"

namespace weft::verbs {

struct ReceiveRequest {
  std::uint64_t id;
  std::uint32_t length;  // of the whole list, at most the largest message
  std::uint32_t count;
  ibv_sge list[limits::sges];

  std::span<const ibv_sge> sges() const { return {list, count}; }
};

class ReceiveQueue : Pinned {
 public:
  /// Rounds `requests` up to a power of two.
  ReceiveQueue(std::uint32_t requests, std::uint32_t max_sges);

  std::uint32_t capacity() const { return capacity_; }
  /// Undoes the rounding, before any use.
  void restrict_to(std::uint32_t requests) { capacity_ = std::min(capacity_, requests); }
  std::uint32_t max_sges() const { return max_sges_; }
  std::uint32_t size() const { return end_ - oldest_; }
  Occupancy& occupancy() { return occupancy_; }

  Status post(const ibv_recv_wr& request) {
    return try_post(request, request.num_sge) ? Status{} : refuse_post(request);
  }
  /// `count` is its num_sge, which a caller may know when it is compiled.
  bool try_post(const ibv_recv_wr& request, int count) {
    if (static_cast<std::uint32_t>(count) > max_sges_ || occupancy_.used == capacity_)
        [[unlikely]] {
      return false;
    }
    ibv_sge* const entry = entry_at(end_++);
    const std::uint64_t length = copy_list(entry + 1, request.sg_list, count);
    entry[0] = {request.wr_id,
                static_cast<std::uint32_t>(std::min<std::uint64_t>(length, wire::largest_message)),
                static_cast<std::uint32_t>(count)};
    ++occupancy_.used;
    return true;
  }

  /// The queue must not be empty.
  void pop(ReceiveRequest& into) {
    const ibv_sge* const entry = entry_at(oldest_++);
    into.id = entry->addr;
    into.length = entry->length;
    into.count = entry->lkey;
    into.list[0] = entry[1];
    for (std::uint32_t index = 1; index < into.count; ++index) into.list[index] = entry[1 + index];
  }

  struct Front {
    std::uint64_t id;
    const ibv_sge* first_sge;  // null if it has none
  };
  /// The queue must not be empty.
  Front front() const {
    const ibv_sge* const entry = entry_at(oldest_);
    return {entry->addr, entry->lkey == 0 ? nullptr : entry + 1};
  }
  void drop_front() { ++oldest_; }

  void clear();
  /// Keeps what is posted. `requests` must be at least the occupancy.
  void resize(std::uint32_t requests);

 private:
  [[gnu::cold, gnu::noinline]] Status refuse_post(const ibv_recv_wr& request) const;
  // An entry is its list, after one more element that holds the id, length and count.
  ibv_sge* entry_at(std::uint32_t index) const {
    return &entries_[std::size_t{index & mask_} * stride_];
  }

  std::uint32_t capacity_;
  std::uint32_t max_sges_;
  std::uint32_t mask_ = capacity_ - 1;
  std::uint32_t stride_ = 1 + max_sges_;
  std::uint32_t oldest_ = 0;
  std::uint32_t end_ = 0;
  Occupancy occupancy_;
  LazyArray<ibv_sge> entries_;
};

class SharedReceiveQueue : public Object {
 public:
  /// An XRC queue has a domain and a CQ of its own; a basic one has neither.
  static Result<std::unique_ptr<SharedReceiveQueue>> create(Domain& domain,
                                                            const ibv_srq_attr& sizes,
                                                            XrcDomain* xrc, CompletionQueue* cq);
  SharedReceiveQueue(Domain& domain, const ibv_srq_attr& sizes, XrcDomain* xrc,
                     CompletionQueue* cq);
  ~SharedReceiveQueue() override;

  Member& member() { return member_; }
  EngineCore* guardian() const override { return &member_.engine(); }
  ReceiveQueue& queue() { return queue_; }
  const Domain& domain() const { return *domain_; }
  XrcDomain* xrc_domain() const { return xrc_.get(); }
  CompletionQueue* cq() const { return cq_.get(); }
  wire::Qpn number() const { return number_; }

  ibv_srq_attr attributes() const { return {queue_.capacity(), queue_.max_sges(), limit_}; }
  Status modify(const ibv_srq_attr& attributes, int mask);

  /// Raises the limit event, once, when too few receives are left.
  void check_limit() {
    if (queue_.size() >= limit_) return;
    limit_ = 0;
    raise(IBV_EVENT_SRQ_LIMIT_REACHED);
  }

 private:
  Use<Domain> domain_;
  Use<XrcDomain> xrc_;
  Use<CompletionQueue> cq_;
  alignas(128) Member member_;
  ReceiveQueue queue_;
  std::uint32_t limit_ = 0;
  wire::Qpn number_;
};

}  // namespace weft::verbs
