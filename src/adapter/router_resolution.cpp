// Addresses and routes, resolved as Linux resolves them for its adapters.
#include "adapter/router.hpp"
#include "inspect/explain.hpp"

namespace weft::adapter {

using inspect::refuse;

bool Router::has_address(const IpAddress& address) {
  if (address.is_loopback() || find_address(address) != nullptr) return true;
  // It may have been added a moment ago.
  watcher_.catch_up();
  return find_address(address) != nullptr;
}

Result<KernelRoute> Router::look_up(SocketAddress source, SocketAddress destination) const {
  // A GID has no scope, so a link-local one is on the link of our own address.
  const HostAddress* const own = find_address(source.ip);
  if (source.scope == 0 && own != nullptr) source.scope = own->interface_index;
  if (destination.scope == 0)
    destination.scope =
        own != nullptr ? source.scope : address_like(destination.ip).interface_index;
  return look_up_route(source, destination);
}

Status Router::check_link(const IpAddress& destination) {
  const std::string name = destination.to_string();
  if (device_.port.down)
    return refuse(ENETUNREACH, "rdma_resolve_addr: {} cannot be reached: the port is down", name);
  const bool stays_here = has_address(destination) && settings_.wire != Wire::roce;
  if (stays_here || destination.is_multicast() || streams() != nullptr) return {};
  if (!settings_.may_use_roce()) {
    return refuse(EHOSTUNREACH,
                  "rdma_resolve_addr: {} is not an address of this host, and {} reaches no other",
                  name, device_.port.infiniband ? "--link infiniband" : "--wire local");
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
  const verbs::Port& port = device_.port;
  if (port.infiniband) {
    return {{.source = port.gids[0].gid, .destination = port.gids[0].gid, .lid = port.lid},
            port.active_mtu};
  }
  // Any loopback address names this host, though it may be no GID.
  const auto gid_for = [&](const IpAddress& ip) {
    return ip.is_loopback() && find_address(ip) == nullptr ? port.gids[0].gid : ip;
  };
  cm::Path path{{.source = gid_for(source),
                 .destination = gid_for(destination),
                 .hop_limit = wire::usual_hop_limit,
                 .global = 1},
                port.active_mtu};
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
