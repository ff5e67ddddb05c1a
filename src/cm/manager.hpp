// Owns a process's rdma_cm ids, and finds the one that an incoming message is for.
#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "base/timers.hpp"
#include "cm/bindings.hpp"
#include "cm/event.hpp"
#include "cm/waiting_room.hpp"
#include "verbs/device.hpp"

namespace weft::cm {

class Manager : Pinned {
 public:
  Manager(verbs::Device& device, Timers& timers, Network& network);
  ~Manager();

  Id& create(Channel& channel, rdma_port_space space, ibv_qp_type type);
  /// Tells the peer, and takes with it the requests that the program has not seen.
  void destroy(Id& id);

  Id* find(std::uint32_t number) const;
  std::unique_ptr<Connection> make_connection(Id& id);

  // These four are for the InfiniBand CM alone.
  void receive(std::span<const std::byte> mad, const wire::Route& route);
  /// Fills the backlog from the requests that did not fit.
  void admit_waiting(const Id& listener);
  /// Does what the kernel would have done on behalf of the dead process.
  void on_peer_gone(wire::Slot slot);
  /// Does the same for this process, towards the peers that cannot see it end.
  void abandon_remote_peers();
  void on_address_lost(const IpAddress& address);

  template <class Visit>
  void for_each(Visit visit) {
    for (const auto& [number, id] : ids_) visit(*id);
  }

  verbs::Device& device() const { return device_; }
  Timers& timers() const { return timers_; }
  Network& network() const { return network_; }
  Bindings& bindings() { return bindings_; }

 private:
  bool is_credible(const wire::CmAddresses& claimed, const IpAddress& sender);
  void on_request(const wire::CmMessage& request, Path back);
  void on_bounce(const Bounce& bounce);
  void turn_down(const wire::CmMessage& message, const Path& back, wire::RejectReason reason);

  verbs::Device& device_;
  Timers& timers_;
  Network& network_;
  Bindings bindings_;
  std::map<Requester, Id*> accepted_;
  WaitingRoom waiting_;
  std::unordered_map<std::uint32_t, std::unique_ptr<Id>> ids_;
};

}  // namespace weft::cm
