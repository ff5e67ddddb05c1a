// Chooses the link for each peer, on behalf of the engines and the connection manager.
#pragma once

#include <list>

#include "adapter/address_watcher.hpp"
#include "adapter/bounces.hpp"
#include "adapter/kernel_routes.hpp"
#include "adapter/ports.hpp"
#include "adapter/wiretap.hpp"
#include "cm/network.hpp"
#include "engine/engine.hpp"

namespace weft::adapter {

/// Needs the control lock, except to send an engine's datagram.
class Router final : Pinned, public engine::Commons::Router, public cm::Network {
 public:
  struct Links {
    link::local::Switchboard& switchboard;
    link::udp::Port& port;
    link::tcp::Farewells& farewells;
    const fabric::Prober& prober;
  };

  Router(link::Host& host, verbs::Device& device, const std::vector<HostAddress>& addresses,
         AddressWatcher& watcher, Links links);

  Result<std::shared_ptr<transport::Path>> connect(engine::Engine& engine, const wire::Route& route,
                                                   wire::Qpn own, wire::Qpn peer) override;
  transport::Sent send_datagram(engine::Engine& engine, const wire::Route& route,
                                const wire::Run& run, const Segments& payload,
                                Task& retry) override;

  void tap_with(Wiretap& tap) { tap_ = &tap; }

  /// For an address vector whose destination is no group.
  Result<KernelRoute> resolve(const wire::Route& route) const;

  /// Something now exists that other hosts may send to unasked. If they cannot, that is explained,
  /// and is an error only under --wire roce.
  Status open_to_other_hosts();
  Status join_group(const verbs::Membership& membership);
  void leave_group(const verbs::Membership& membership);

  cm::Streams* streams() override { return device_.dialect.has_packets ? nullptr : &streams_; }
  bool has_address(const IpAddress& address) override;
  Result<std::uint8_t> device_for(const IpAddress& address) override;
  Status check_link(const IpAddress& destination) override;
  Result<cm::Way> find_way(const SocketAddress& source, const SocketAddress& destination) override;
  cm::Path path_between(const IpAddress& source, const IpAddress& destination) override;
  bool uses_local_link(const wire::Route& route) override;
  Result<fabric::PortClaim> claim(const fabric::Service& service) override;
  Result<fabric::PortClaim> advertise(const fabric::Service& service) override;
  std::optional<wire::Slot> find_listener(std::string_view space,
                                          const SocketAddress& address) override;
  Status prepare(const cm::Path& path) override;
  void count_users(wire::Slot slot, int change) override {
    links_.switchboard.count_users(slot, change);
  }
  void send(const wire::CmMessage& message, const cm::Path& path) override;
  void report_bounces_to(cm::BounceHearer hearer) override { on_bounce_ = std::move(hearer); }
  void entrust(cm::WillNote& note, const cm::Will& will, const cm::Path& path) override;
  bool is_backed_up(const cm::Path& path) override;

 private:
  using Obstacle = link::udp::SharedPort::Obstacle;
  struct OutgoingMad {
    wire::Mad bytes;
    cm::Path path;
  };

  const HostAddress* find_address(const IpAddress& ip) const;
  /// The first address that could reach `other`, on that interface unless it is 0 or has none.
  const HostAddress& address_like(const IpAddress& other, std::uint32_t interface = 0) const;
  /// The interface of `source`, if a device is bound to that and the routes could choose another.
  /// Otherwise 0.
  std::uint32_t bound_interface(const IpAddress& source) const;
  const verbs::Port& port_of(wire::Qpn own) const { return device_.queue_pairs.find(own)->port(); }
  bool leaves_host(const IpAddress& destination) const;
  Result<KernelRoute> look_up(SocketAddress source, SocketAddress destination) const;
  Result<void, Obstacle> open_port();
  /// The error says why the network does not lead there. Only the control path may open it.
  Result<link::udp::Destination, Obstacle> remote(const wire::Route& route, wire::Qpn peer,
                                                  bool may_open);
  Result<std::shared_ptr<transport::Path>> choose_path(engine::Engine& engine,
                                                       const wire::Route& route, wire::Qpn own,
                                                       wire::Qpn peer);
  /// Does to a datagram what a fault and a capture would, and gives the rest to `send`.
  transport::Sent let_out(const verbs::Port& port, const wire::Route& route, const wire::Run& run,
                          const Segments& payload, const Wiretap::Send& send);
  transport::Sent forward_datagram(engine::Engine& engine, const wire::Route& route,
                                   const wire::Run& run, const Segments& payload, Task& retry);
  transport::Sent send_multicast(engine::Engine& engine, wire::Route route, const wire::Run& run,
                                 const Segments& payload, Task& retry);
  Status prepare_outlet(const IpAddress& destination);
  std::optional<Bounces>& bounces_for(const IpAddress& ip) { return bounces_[ip.is_v4() ? 0 : 1]; }
  transport::Sent send_mad(const OutgoingMad& mad);
  void send_waiting_mads();

  const Settings& settings_;
  verbs::Device& device_;
  const std::vector<HostAddress>& addresses_;
  AddressWatcher& watcher_;
  Links links_;
  cm::Streams streams_;
  fabric::Ports ports_;
  std::map<verbs::Membership, std::uint32_t> joined_;  // with the interface of each
  Wiretap* tap_ = nullptr;
  /// Why the port is closed. Engines read it, so it changes in a Pause.
  Obstacle obstacle_{"UDP port 4791 is not open"};
  bool obstacle_explained_ = false;
  // For management messages to other hosts:
  link::Host outlet_host_;
  link::udp::Outlet outlet_;
  cm::BounceHearer on_bounce_;
  std::array<std::optional<Bounces>, 2> bounces_;
  Timer resume_outlet_;
  std::list<OutgoingMad> waiting_mads_;
  Task resume_mads_;
};

}  // namespace weft::adapter
