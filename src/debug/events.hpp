// The faults that happen to queue pairs, to the port and to the device.
#pragma once

#include <set>

#include "debug/faults.hpp"
#include "debug/room.hpp"
#include "verbs/queue_pair.hpp"

namespace weft::debug {

/// An operation is a send that is posted, or a receive that is polled.
class Events : Pinned {
 public:
  explicit Events(Faults& faults) : faults_(faults), fire_([this] { fire_due(); }) {}

  /// Also for a new fault. What is due happens at the end of the current call.
  void attach(adapter::Adapter& adapter);
  void detach();

  void on_send(verbs::QueuePair& qp, verbs::SendRequest& request);
  void on_receive(verbs::QueuePair& qp, ibv_wc& wc);
  void forget(const verbs::QueuePair& qp) { failed_receivers_.erase(&qp); }

  bool device_removed() const { return removed_; }

 private:
  struct Due {
    Fault* fault;
    std::uint64_t qp;  // zero for all
  };

  const FaultSpec* strike_completion(const verbs::QueuePair& qp, bool receive);
  void count_operation(const verbs::QueuePair& qp);
  void fire_due();
  /// False if there is nothing yet for it to happen to.
  bool happen(const FaultSpec& fault, std::uint64_t qp);
  bool fail_queue_pairs(const FaultSpec& fault, std::uint64_t qp);
  bool set_port(bool down, Duration outage);
  void remove_device();
  void tell_ids(rdma_cm_event_type event);

  Faults& faults_;
  adapter::Adapter* adapter_ = nullptr;  // while the device is open
  std::vector<Due> due_;
  Task fire_;
  std::optional<Timer> timer_;
  std::optional<Instant> down_until_;
  bool removed_ = false;
  /// Their later receives, which had succeeded, must seem flushed.
  std::set<const verbs::QueuePair*> failed_receivers_;
};

}  // namespace weft::debug
