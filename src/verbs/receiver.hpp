// Matches a queue pair's incoming messages with receives, and completes them.
#pragma once

#include "verbs/keys.hpp"
#include "verbs/receive_queue.hpp"

namespace weft::verbs {

/// Holds the receive that the current message is filling.
class Receiver {
 public:
  /// Null for an XRC queue pair, whose messages each name their SRQ.
  Receiver(ReceiveQueue* queue, SharedReceiveQueue* shared, CompletionQueue* cq,
           const Domain* domain)
      : queue_(queue),
        shared_(shared),
        cq_(cq),
        domain_(domain == nullptr ? nullptr : domain->protection()) {}

  /// Chooses the SRQ for an XRC message.
  void draw_from(SharedReceiveQueue& shared) {
    *this = {&shared.queue(), &shared, shared.cq(), &shared.domain()};
  }
  void forget(const SharedReceiveQueue& shared) {
    if (shared_ == &shared) *this = {nullptr, nullptr, nullptr, nullptr};
  }

  /// Takes the next receive, unless one is held already. False if none is posted.
  bool claim() {
    if (holding_) return true;
    if (queue_->size() == 0) return false;
    queue_->pop(held_);
    if (Overseer* const overseer = cq_->overseer()) [[unlikely]] {
      overseer->on_claimed(queue_->occupancy(), held_.id);
    }
    if (shared_ != nullptr) shared_->check_limit();
    return holding_ = true;
  }

  bool holding() const { return holding_; }
  const ReceiveRequest& held() const { return held_; }
  const SharedReceiveQueue* shared() const { return shared_; }

  Result<void, Access> resolve(const KeyTable& keys, std::uint32_t offset, std::uint32_t length,
                               Segments& into) const {
    return keys.resolve(held_.sges(), offset, length, domain_, IBV_ACCESS_LOCAL_WRITE, into);
  }

  /// False if the CQ has overrun.
  bool complete(ibv_wc& wc, bool solicited) {
    holding_ = false;
    wc.wr_id = held_.id;
    return cq_->push(wc, queue_->occupancy(), 1, solicited);
  }

  /// Takes the next receive and fills it with a whole `message`, which is not empty, if it fits the
  /// first SGE and nothing is unusual. Then call complete(). After false nothing has happened.
  bool fill_at_once(const KeyTable& keys, std::span<const std::byte> message) {
    if (holding_ || queue_->size() == 0) return false;
    const auto [id, sge] = queue_->front();
    if (sge == nullptr) return false;
    std::byte* const memory = keys.plain_memory(*sge, message.size(), domain_, local_write);
    if (memory == nullptr) return false;
    take_front(id);
    store_in_order(memory, message.data(), message.size());
    return true;
  }
  /// The same for an immediate alone, which needs none of the receive's memory.
  bool take_at_once() {
    if (holding_ || queue_->size() == 0) return false;
    take_front(queue_->front().id);
    return true;
  }

  /// Drops the held receive without a completion.
  void abandon() {
    if (std::exchange(holding_, false)) --queue_->occupancy().used;
  }

 private:
  void take_front(std::uint64_t id) {
    held_.id = id;
    queue_->drop_front();
    if (shared_ != nullptr) shared_->check_limit();
  }

  ReceiveQueue* queue_;
  SharedReceiveQueue* shared_;
  CompletionQueue* cq_;
  const Domain* domain_;
  bool holding_ = false;
  ReceiveRequest held_;
};

}  // namespace weft::verbs
