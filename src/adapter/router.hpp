// Chooses the link for each peer, on behalf of the engine and the connection manager.
#pragma once

#include <list>
#include <map>

#include "adapter/address_watcher.hpp"
#include "adapter/interfaces.hpp"
#include "adapter/recorder.hpp"
#include "cm/network.hpp"
#include "link/local/link.hpp"
#include "link/udp/link.hpp"
#include "verbs/device.hpp"

namespace weft::adapter {

class Router final : Pinned, public transport::Network, public cm::Network {
 public:
  Router(const Settings& settings, verbs::Device& device, const std::vector<HostAddress>& addresses,
         AddressWatcher& watcher, link::local::Link& local, link::udp::Link& udp,
         link::tcp::Link& tcp);

  Result<std::shared_ptr<transport::Path>> connect(const wire::Route& route,
                                                   wire::Qpn peer) override;
  transport::Sent send_datagram(const wire::Route& route, const wire::Run& run,
                                const Segments& payload, Task& retry) override;

  void record_with(Recorder& recorder) { recorder_ = &recorder; }

  /// Something now exists that other hosts may send to unasked. If they cannot, that is explained,
  /// and is an error only under --wire roce.
  Status open_to_other_hosts();
  Status join_group(const IpAddress& group);
  void leave_group(const IpAddress& group);

  link::tcp::Link* tcp() override { return device_.port.iwarp ? &tcp_ : nullptr; }
  bool has_address(const IpAddress& address) override;
  Result<IpAddress> source_for(const SocketAddress& destination) override;
  cm::Path path_between(const IpAddress& source, const IpAddress& destination) override;
  bool uses_local_link(const wire::Route& route) override;
  Result<link::local::PortClaim> claim(const link::local::Service& service) override;
  Result<link::local::PortClaim> advertise(const link::local::Service& service) override;
  std::optional<wire::Slot> find_listener(std::string_view space,
                                          const SocketAddress& address) override;
  Status prepare(const cm::Path& path) override;
  void count_users(wire::Slot slot, int change) override { local_.count_users(slot, change); }
  void send(const wire::CmMessage& message, const cm::Path& path) override;
  bool is_backed_up(const cm::Path& path) override;

 private:
  using Obstacle = link::udp::SharedPort::Obstacle;
  struct OutgoingMad {
    wire::Mad bytes;
    cm::Path path;
  };
  /// Each process on this host has its own, so that a stopped one holds up no other.
  struct MadQueue {
    explicit MadQueue(Router& router) : resume([this, &router] { router.send_mads(*this); }) {}
    std::list<OutgoingMad> waiting;
    Task resume;
  };

  const HostAddress* find_address(const IpAddress& ip) const;
  /// The first address that could reach `other`.
  const HostAddress& address_like(const IpAddress& other) const;
  /// Opens the network if need be. The error says why it does not lead there.
  Result<link::udp::Destination, Obstacle> remote(const wire::Route& route, wire::Qpn peer);
  Result<std::shared_ptr<transport::Path>> choose_path(const wire::Route& route, wire::Qpn peer);
  /// `slot` is that of a peer on the local link whose QP number does not name it.
  transport::Sent send_datagram(std::optional<wire::Slot> slot, const wire::Route& route,
                                const wire::Run& run, const Segments& payload, Task& retry);
  transport::Sent forward_datagram(std::optional<wire::Slot> slot, const wire::Route& route,
                                   const wire::Run& run, const Segments& payload, Task& retry);
  void send_mads(MadQueue& queue);

  const Settings& settings_;
  verbs::Device& device_;
  const std::vector<HostAddress>& addresses_;
  AddressWatcher& watcher_;
  link::local::Link& local_;
  link::udp::Link& udp_;
  link::tcp::Link& tcp_;
  link::local::Ports ports_;
  Recorder* recorder_ = nullptr;
  bool obstacle_explained_ = false;
  std::map<std::optional<wire::Slot>, MadQueue> mads_;
};

}  // namespace weft::adapter
