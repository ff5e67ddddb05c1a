// Addresses and routes, resolved as Linux resolves them for its adapters.
#include "adapter/router.hpp"
#include "inspect/explain.hpp"

namespace weft::adapter {

namespace {

using inspect::refuse;

/// Any loopback address names this host, though it is no GID where there is a real one.
IpAddress gid_for(const IpAddress& address, const verbs::Port& port) {
  if (!address.is_loopback() || port.index_of(address)) return address;
  const auto* const alike = std::ranges::find_if(port.gids, [&](const verbs::GidEntry& entry) {
    return entry.used() && entry.gid.is_v4() == address.is_v4() && !entry.gid.is_link_local();
  });
  return alike != port.gids.end() ? alike->gid : port.gids[0].gid;
}

}  // namespace

bool Router::has_address(const IpAddress& address) {
  if (address.is_loopback() || find_address(address) != nullptr) return true;
  // It may have been added a moment ago.
  watcher_.catch_up();
  return find_address(address) != nullptr;
}

Result<std::uint8_t> Router::device_for(const IpAddress& address) {
  for (const verbs::Port& port : device_.ports) {
    if (!port.removed && port.index_of(address)) return port.index;
  }
  if (!has_address(address)) return fail(ENODEV);
  const HostAddress* const own = address.is_loopback() ? nullptr : find_address(address);
  const auto port = std::ranges::find_if(device_.ports, [own](const verbs::Port& each) {
    return !each.removed &&
           (own == nullptr || each.roams || own->interface.index == each.interface_index);
  });
  if (port == device_.ports.end()) return fail(ENODEV);
  if (own != nullptr && !port->infiniband) {
    const Pause paused(device_.locks);
    add_gid(*port, *own);
  }
  return port->index;
}

Result<KernelRoute> Router::look_up(SocketAddress source, SocketAddress destination) const {
  // A GID has no scope, so a link-local one is on the link of our own address.
  const HostAddress* const own = find_address(source.ip);
  if (source.scope == 0 && own != nullptr) source.scope = own->interface.index;
  if (destination.scope == 0)
    destination.scope =
        own != nullptr ? source.scope : address_like(destination.ip).interface.index;
  return look_up_route(source, destination, bound_interface(source.ip));
}

Status Router::check_link(const IpAddress& destination) {
  const std::string name = destination.to_string();
  const bool stays_here = has_address(destination) && settings_.wire != Wire::roce;
  if (stays_here || destination.is_multicast() || streams() != nullptr) return {};
  if (!settings_.may_use_roce()) {
    return refuse(EHOSTUNREACH,
                  "rdma_resolve_addr: {} is not an address of this host, and {} reaches no other",
                  name, device_.infiniband ? "--link infiniband" : "--wire local");
  }
  if (const auto opened = open_port(); !opened) {
    return refuse(opened.error().error.value, "rdma_resolve_addr: {} cannot be reached: {}", name,
                  opened.error().description);
  }
  return {};
}

Result<cm::Way> Router::find_way(const SocketAddress& source, const SocketAddress& destination) {
  if (destination.ip.is_multicast()) {
    const IpAddress& own = address_like(destination.ip).ip;
    return cm::Way{own.is_v4() == destination.ip.is_v4() ? own
                                                         : loopback_address(destination.family())};
  }
  if (has_address(destination.ip)) return cm::Way{destination.ip};
  const Result<KernelRoute> route = look_up(source, destination);
  if (route) return cm::Way{route->source.ip, [way = *route] { return awaits_neighbour(way); }};
  return refuse(route.error().value, "rdma_resolve_addr: {} cannot be reached{}: {}",
                destination.ip.to_string(),
                source.ip.is_any() ? "" : " from " + source.ip.to_string(),
                errno_text(route.error().value));
}

cm::Path Router::path_between(const IpAddress& source, const IpAddress& destination) {
  const auto port_for = [this](const IpAddress& address) -> const verbs::Port& {
    const Result<std::uint8_t> index = device_for(address);
    return device_.ports[index ? *index : 0];
  };
  const verbs::Port& port = port_for(source);
  const verbs::Port& far_port =
      destination.is_loopback() || port.infiniband ? port_for(destination) : port;
  cm::Path path{.mtu = port.active_mtu, .device = port.index};
  if (port.infiniband) {
    path.route = {
        .source = port.gids[0].gid, .destination = far_port.gids[0].gid, .lid = far_port.lid};
    return path;
  }
  path.route = {.source = gid_for(source, port),
                .destination = gid_for(destination, far_port),
                .hop_limit = wire::usual_hop_limit,
                .global = 1};
  if (!leaves_host(path.route.destination)) return path;
  if (const Result<KernelRoute> route = look_up({source}, {destination})) {
    path.mtu = path_mtu_within(route->mtu);
    // Linux gives a group the usual limit, whatever its route says.
    if (!destination.is_multicast()) path.route.hop_limit = route->hop_limit;
  }
  return path;
}

bool Router::leaves_host(const IpAddress& destination) const {
  return settings_.may_use_roce() && find_address(destination) == nullptr;
}

Result<KernelRoute> Router::resolve(const wire::Route& route) const {
  if (route.destination.is_v4() != route.source.is_v4() || route.destination.is_any())
    return fail(EINVAL);
  if (leaves_host(route.destination)) return look_up({route.source}, {route.destination});
  return KernelRoute{.hop_limit = wire::usual_hop_limit};
}

}  // namespace weft::adapter
