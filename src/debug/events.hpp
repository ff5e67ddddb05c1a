// The faults that happen to queue pairs, ports and devices.
#pragma once

#include <map>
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
  /// It fires no more, and a port that it has cut comes up.
  void withdraw(Fault& fault);

  void on_send(verbs::QueuePair& qp, verbs::SendRequest& request);
  void on_receive(verbs::QueuePair& qp, ibv_wc& wc);
  void forget(const verbs::QueuePair& qp) { failed_receivers_.erase(&qp); }

  /// With an empty name, whether a fault has removed them all.
  bool is_removed(std::string_view device) const {
    return removed_.contains("") || removed_.contains(device);
  }

 private:
  struct Due {
    Fault* fault;
    std::uint64_t qp;  // zero for all
  };

  const FaultSpec* strike_completion(const verbs::QueuePair& qp, bool receive);
  void count_operation(const verbs::QueuePair& qp);
  void fire_due();
  /// False if there is nothing yet for it to happen to.
  bool happen(const Fault& fault, std::uint64_t qp);
  bool happen_on(verbs::Port& port, const FaultSpec& fault, std::uint64_t qp);
  bool fail_queue_pairs(const verbs::Port& port, const FaultSpec& fault, std::uint64_t qp);
  bool set_port(verbs::Port& port, bool down, Duration outage);
  void remove_device(verbs::Port& port);
  void tell_ids(const verbs::Port& port, rdma_cm_event_type event);

  Faults& faults_;
  adapter::Adapter* adapter_ = nullptr;  // while the device is open
  std::vector<Due> due_;
  Task fire_;
  std::optional<Timer> timer_;
  // These two go by the names of devices, and outlast their closing.
  std::map<std::string, Instant> down_until_;
  std::set<std::string, std::less<>> removed_;
  /// Their later receives, which had succeeded, must seem flushed.
  std::set<const verbs::QueuePair*> failed_receivers_;
};

}  // namespace weft::debug
