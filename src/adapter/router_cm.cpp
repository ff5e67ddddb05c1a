// Addresses, ports and routes for the connection manager.
#include "adapter/router.hpp"
#include "inspect/explain.hpp"

namespace weft::adapter {
namespace {

using inspect::refuse;

// Four messages for each queue pair that a process can have. Nothing is repeated meanwhile.
constexpr std::size_t most_waiting_mads = 65536;

}  // namespace

bool Router::has_address(const IpAddress& address) {
  if (address.is_loopback() || find_address(address) != nullptr) return true;
  // It may have been added a moment ago.
  watcher_.catch_up();
  return find_address(address) != nullptr;
}

Result<IpAddress> Router::source_for(const SocketAddress& destination) {
  const std::string name = destination.ip.to_string();
  if (device_.port.down)
    return refuse(ENETUNREACH, "rdma_resolve_addr: {} cannot be reached: the port is down", name);
  const bool ours = has_address(destination.ip);
  if (destination.ip.is_multicast()) {
    const IpAddress& own = address_like(destination.ip).ip;
    return own.is_v4() == destination.ip.is_v4() ? own : loopback_address(destination.family());
  }
  if (ours && settings_.wire != Wire::roce) return destination.ip;
  if (!settings_.may_use_roce() && !device_.port.iwarp) {
    return refuse(EHOSTUNREACH,
                  "rdma_resolve_addr: {} is not an address of this host, and {} reaches no other",
                  name, device_.port.infiniband ? "--link infiniband" : "--wire local");
  }
  if (const auto opened = udp_.open(); !opened && !device_.port.iwarp) {
    return refuse(opened.error().error.value, "rdma_resolve_addr: {} cannot be reached: {}", name,
                  opened.error().description);
  }
  if (ours) return destination.ip;
  const Result<link::udp::KernelRoute> route = link::udp::look_up_route(destination);
  if (route) return route->source;
  return refuse(route.error().value, "rdma_resolve_addr: {} cannot be reached: {}", name,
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
                 .hop_limit = link::udp::usual_hop_limit,
                 .global = 1},
                port.active_mtu};
  if (settings_.may_use_roce() && find_address(path.route.destination) == nullptr) {
    const HostAddress* const own = find_address(source);
    if (const auto route =
            link::udp::look_up_route({destination, 0, own != nullptr ? own->interface_index : 0})) {
      path.mtu = path_mtu_within(route->mtu);
    }
  }
  return path;
}

Result<link::local::PortClaim> Router::claim(const link::local::Service& service) {
  return ports_.claim(service);
}

Result<link::local::PortClaim> Router::advertise(const link::local::Service& service) {
  const bool forced = settings_.wire == Wire::roce;
  link::local::PortClaim claim;
  if (settings_.may_use_roce() && (forced || !service.address.ip.is_loopback())) {
    WEFT_CHECK(open_to_other_hosts());
    // Otherwise another fabric's listener has the port, and other hosts reach that one.
    if (Result<link::local::PortClaim> outside =
            udp_.open() ? udp_.advertise(service) : fail(EADDRINUSE)) {
      claim = std::move(*outside);
    } else if (outside.error().is_shortage()) {
      return fail(outside.error());
    } else if (forced) {
      return refuse(EADDRINUSE,
                    "rdma_listen: another fabric has {}, and on the network there is only one",
                    service.address.to_string());
    }
  }
  WEFT_TRY(inside, ports_.advertise(service));
  std::move(inside.begin(), inside.end(), std::back_inserter(claim));
  return claim;
}

std::optional<wire::Slot> Router::find_listener(std::string_view space,
                                                const SocketAddress& address) {
  return ports_.find_listener(space, address);
}

Status Router::prepare(const cm::Path& path) {
  return path.slot ? local_.reach(*path.slot) : udp_.prepare(path.route.destination);
}

void Router::send(const wire::CmMessage& message, const cm::Path& path) {
  MadQueue& queue = mads_.try_emplace(path.slot, *this).first->second;
  if (queue.waiting.size() == most_waiting_mads) return;
  queue.waiting.push_back({wire::encode(message), path});
  if (!queue.resume.linked()) send_mads(queue);
}

bool Router::is_backed_up(const cm::Path& path) {
  const auto queue = mads_.find(path.slot);
  return queue != mads_.end() && !queue->second.waiting.empty();
}

void Router::send_mads(MadQueue& queue) {
  constexpr wire::Run run{.service = wire::Service::ud,
                          .operation = wire::Operation::send,
                          .flags = wire::Run::first | wire::Run::last,
                          .dest_qp = wire::management_qpn,
                          .length = sizeof(wire::Mad),
                          .mtu = sizeof(wire::Mad),
                          .source_qp = wire::management_qpn,
                          .qkey = wire::management_qkey};
  for (; !queue.waiting.empty(); queue.waiting.pop_front()) {
    const auto& [bytes, path] = queue.waiting.front();
    const Segments payload(plain_segment(bytes.data(), bytes.size()));
    const transport::Sent sent = send_datagram(path.slot, path.route, run, payload, queue.resume);
    if (sent.outcome == transport::Sent::blocked) return;
  }
}

}  // namespace weft::adapter
