#pragma once

#include <array>

#include "rsocket/service.hpp"

namespace weft::rs {

/// A socket's CQ, for sends and receives, and a domain that keeps its keys from other peers.
class Completions {
 public:
  Status open(Service& service, ibv_context* device, Token token, int entries) {
    WEFT_CHECK(own(domain_, ibv_alloc_pd(device)));
    WEFT_TRY(queue, service.make_queue(device, token, entries));
    queue_ = std::move(queue);
    return {};
  }

  ibv_pd* domain() const { return domain_.get(); }
  ibv_cq* queue() const { return queue_.get(); }

  /// Asks for an event at the next completion. False if one is asked for already.
  bool arm() { return !std::exchange(armed_, true) && ibv_req_notify_cq(queue(), 0) == 0; }
  void on_event() { armed_ = false; }

  /// Hands over at least all that the CQ held at the start, but does not keep up with a flood.
  void drain(auto take) {
    std::array<ibv_wc, 8> batch;
    for (int taken = 0; taken < queue_->cqe; taken += batch.size()) {
      const int count = ibv_poll_cq(queue(), batch.size(), batch.data());
      for (int index = 0; index < count; ++index) take(batch[index]);
      if (count < std::ssize(batch)) return;
    }
  }

 private:
  Owned<ibv_pd> domain_;
  Owned<ibv_cq> queue_;
  bool armed_ = false;
};

}  // namespace weft::rs
