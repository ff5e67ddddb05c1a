// Routes for queue pairs.
#include "adapter/router.hpp"

#include "inspect/explain.hpp"

namespace weft::adapter {
namespace {

using engine::Engine;
using transport::Sent;

/// The path to an address where nothing is. As on hardware, only the retry timer finds out.
class Nowhere final : public transport::Path {
 public:
  /// It is `lossy` if the path that will take its place is.
  Nowhere(std::string reason, TaskList& agenda, bool lossy = false)
      : Path({.lossy = lossy}), reason_(std::move(reason)), agenda_(agenda) {}

  Sent send(const wire::Run& run, const Segments& /*payload*/, Task& /*retry*/) override {
    return {Sent::taken, run.length};
  }
  void yield(bool /*responses*/, Task& retry) override { agenda_.add(retry); }
  std::string explain_silence(wire::Qpn /*peer*/) override { return reason_; }

 private:
  std::string reason_;
  TaskList& agenda_;
};

}  // namespace

Router::Router(link::Host& host, verbs::Device& device, const std::vector<HostAddress>& addresses,
               AddressWatcher& watcher, Links links)
    : settings_(host.settings),
      device_(device),
      addresses_(addresses),
      watcher_(watcher),
      links_(links),
      streams_{
          host, links.farewells,
          [](verbs::EngineCore& engine) -> link::tcp::Link& { return Engine::of(engine).tcp(); }},
      ports_(links.switchboard.names(), device.slot, links.prober),
      outlet_host_(host),
      outlet_(outlet_host_),
      resume_outlet_(host.timers, [this] { outlet_.resume(); }),
      resume_mads_([this] { send_waiting_mads(); }) {
  outlet_host_.on_backlog = [this] { resume_outlet_.start(Duration{}); };
}

const HostAddress* Router::find_address(const IpAddress& ip) const {
  const auto found = std::find_if(addresses_.begin(), addresses_.end(),
                                  [&](const HostAddress& own) { return own.ip == ip; });
  return found == addresses_.end() ? nullptr : &*found;
}

const HostAddress& Router::address_like(const IpAddress& other, std::uint32_t interface) const {
  const auto found = std::ranges::find_if(addresses_, [&](const HostAddress& own) {
    return own.ip.is_v4() == other.is_v4() && !own.ip.is_loopback() && !own.interface.is_idle &&
           (interface == 0 || own.interface.index == interface);
  });
  if (found != addresses_.end()) return *found;
  return interface != 0 ? address_like(other) : addresses_.front();
}

std::uint32_t Router::bound_interface(const IpAddress& source) const {
  const HostAddress* const own = device_.ports[0].roams ? nullptr : find_address(source);
  const auto is_another_way = [own](const HostAddress& other) {
    return other.interface.index != own->interface.index && !other.ip.is_loopback();
  };
  return own != nullptr && std::ranges::any_of(addresses_, is_another_way) ? own->interface.index
                                                                           : 0;
}

bool Router::uses_local_link(const wire::Route& route) {
  if (!device_.infiniband)
    return settings_.wire != Wire::roce && find_address(route.destination) != nullptr;
  const verbs::Port* const port = device_.port_with(route.destination);
  return port != nullptr && port->lid == route.lid;
}

Result<void, Router::Obstacle> Router::open_port() {
  Result<void, Obstacle> opened = links_.port.open(Engine::of(device_.engines.first()).udp());
  if (!opened && opened.error().description != obstacle_.description) {
    const Pause paused(device_.locks);
    obstacle_ = opened.error();
  }
  return opened;
}

Result<link::udp::Destination, Router::Obstacle> Router::remote(const wire::Route& route,
                                                                wire::Qpn peer, bool may_open) {
  const IpAddress& address = route.destination;
  if (const std::size_t highest = device_.ports.size();
      device_.infiniband && (route.lid == 0 || route.lid > highest)) {
    return fail(Obstacle{text("the address has LID {}, and the {} on this link has LID {}",
                              route.lid, highest == 1 ? "only port" : "last port", highest)});
  }
  if (!settings_.may_use_roce()) {
    return fail(Obstacle{text("its GID {} is not one of this host's, and {} reaches no other",
                              address.to_string(),
                              device_.infiniband ? "--link infiniband" : "--wire local")});
  }
  // Groups are joined on an address of their own family that is not loopback, so they are sent
  // to from one too.
  const bool multicast = address.is_multicast();
  const IpAddress source =
      multicast && (address.is_v4() != route.source.is_v4() || route.source.is_loopback())
          ? address_like(address, bound_interface(route.source)).ip
          : route.source;
  if (address.is_any() || address.is_v4() != source.is_v4()) {
    return fail(Obstacle{
        text("its GID {} cannot be reached from our GID {}; both must be IPv4, or both IPv6",
             address.to_string(), source.to_string())});
  }
  if (!links_.port.is_open() && !(may_open && open_port())) return fail(obstacle_);
  const HostAddress* const own =
      multicast || address.is_link_local() ? find_address(source) : nullptr;
  const std::uint32_t bound = bound_interface(source);
  return link::udp::Destination{source,
                                address,
                                own != nullptr                       ? own->interface.index
                                : bound != 0 && leaves_host(address) ? bound
                                                                     : 0,
                                peer.slot(),
                                route.traffic_class,
                                route.hop_limit};
}

Result<std::shared_ptr<transport::Path>> Router::connect(Engine& engine, const wire::Route& route,
                                                         wire::Qpn own, wire::Qpn peer) {
  if (port_of(own).cut)
    return {std::make_shared<Nowhere>("our port is down", engine.agenda, !uses_local_link(route))};
  WEFT_TRY(path, choose_path(engine, route, own, peer));
  return tap_ != nullptr ? tap_->wrap(std::move(path), route) : std::move(path);
}

Result<std::shared_ptr<transport::Path>> Router::choose_path(Engine& engine,
                                                             const wire::Route& route,
                                                             wire::Qpn own, wire::Qpn peer) {
  if (uses_local_link(route))
    return engine.local().connect(own, peer, device_.ports_differ ? &route : nullptr);
  const auto destination = remote(route, peer, true);
  if (destination) return engine.udp().connect(*destination);
  const Obstacle& obstacle = destination.error();
  if (obstacle.error.is_shortage())
    return inspect::refuse(obstacle.error.value, "{}", obstacle.description);
  return {std::make_shared<Nowhere>(obstacle.description, engine.agenda)};
}

Sent Router::send_datagram(Engine& engine, const wire::Route& route, const wire::Run& run,
                           const Segments& payload, Task& retry) {
  const verbs::Port& port = port_of(run.source_qp);
  if (tap_ == nullptr && !port.cut) [[likely]] {
    return forward_datagram(engine, route, run, payload, retry);
  }
  return let_out(port, route, run, payload, [&](const wire::Run& whole, const Segments& bytes) {
    return forward_datagram(engine, route, whole, bytes, retry);
  });
}

Sent Router::let_out(const verbs::Port& port, const wire::Route& route, const wire::Run& run,
                     const Segments& payload, const Wiretap::Send& send) {
  if (port.cut) return {Sent::taken, run.length};
  return tap_ != nullptr ? tap_->pass(route, run, payload, send) : send(run, payload);
}

Sent Router::send_multicast(Engine& engine, wire::Route route, const wire::Run& run,
                            const Segments& payload, Task& retry) {
  route.rail = port_of(run.source_qp).rail();
  const Sent sent = engine.local().send_multicast(route, run, payload, retry);
  if (sent.outcome != Sent::taken || !settings_.may_use_roce()) return sent;
  // The members here have it, so it cannot be tried again: a full socket drops it.
  Task no_retry([] {});
  if (const auto group = remote(route, run.dest_qp, false))
    engine.udp().send_datagram(*group, run, payload, no_retry);
  return sent;
}

Sent Router::forward_datagram(Engine& engine, const wire::Route& route, const wire::Run& run,
                              const Segments& payload, Task& retry) {
  const bool multicast = run.dest_qp == wire::multicast_qpn && route.destination.is_multicast();
  if (multicast && settings_.wire != Wire::roce)
    return send_multicast(engine, route, run, payload, retry);
  if (uses_local_link(route)) return engine.local().send_datagram(route, run, payload, retry);
  const auto destination = remote(route, run.dest_qp, false);
  if (destination) return engine.udp().send_datagram(*destination, run, payload, retry);
  ++engine.port_counters[port_of(run.source_qp).index].send_discards;
  inspect::explain("a datagram for QP {:#x} was dropped: {}", run.dest_qp.value,
                   destination.error().description);
  return {Sent::taken, run.length};
}

Status Router::open_to_other_hosts() {
  if (!settings_.may_use_roce()) return {};
  const auto opened = open_port();
  if (opened) return {};
  const Obstacle& obstacle = opened.error();
  if (settings_.wire == Wire::roce)
    return inspect::refuse(obstacle.error.value, "{}", obstacle.description);
  // Several users running Weft on one machine is ordinary.
  if (!obstacle.is_weft_of_another_user && !std::exchange(obstacle_explained_, true)) {
    inspect::explain("only peers on this host can reach this process: {}", obstacle.description);
  }
  return {};
}

Status Router::join_group(const verbs::Membership& membership) {
  WEFT_CHECK(open_to_other_hosts());
  const IpAddress& group = membership.group;
  const verbs::Port& port = device_.ports[membership.port];
  const std::uint32_t interface = joined_[membership] =
      port.roams ? address_like(group).interface.index : port.interface_index;
  if (settings_.may_use_roce() && open_port()) {
    const Status joined = links_.port.join_group(group, interface);
    if (!joined && (settings_.wire == Wire::roce || joined.error().is_shortage())) {
      leave_group(membership);
      return inspect::refuse(joined.error().value, "the group {} cannot be joined: {}",
                             group.to_string(), errno_text(joined.error().value));
    }
  }
  const Status joined = links_.switchboard.groups().join(group);
  if (!joined) leave_group(membership);
  return joined;
}

void Router::leave_group(const verbs::Membership& membership) {
  const std::uint32_t interface = joined_.extract(membership).mapped();
  bool stays_in_group = false;
  bool stays_on_interface = false;
  for (const auto& [other, its_interface] : joined_) {
    stays_in_group |= other.group == membership.group;
    stays_on_interface |= other.group == membership.group && its_interface == interface;
  }
  if (!stays_on_interface) links_.port.leave_group(membership.group, interface);
  if (!stays_in_group) links_.switchboard.groups().leave(membership.group);
}

}  // namespace weft::adapter
