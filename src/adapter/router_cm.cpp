// Addresses, ports and routes for the connection manager.
#include "adapter/router.hpp"
#include "inspect/explain.hpp"

namespace weft::adapter {
namespace {

using inspect::refuse;
using transport::Sent;

// About 20 MiB. Nothing is repeated meanwhile.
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
  if (!settings_.may_use_roce() && streams() == nullptr) {
    return refuse(EHOSTUNREACH,
                  "rdma_resolve_addr: {} is not an address of this host, and {} reaches no other",
                  name, device_.port.infiniband ? "--link infiniband" : "--wire local");
  }
  if (const auto opened = open_port(); !opened && streams() == nullptr) {
    return refuse(opened.error().error.value, "rdma_resolve_addr: {} cannot be reached: {}", name,
                  opened.error().description);
  }
  if (ours) return destination.ip;
  const Result<KernelRoute> route = look_up_route({any_address(destination.family())}, destination);
  if (route) return route->source.ip;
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
            look_up_route({any_address(SocketAddress{destination}.family())},
                          {destination, 0, own != nullptr ? own->interface_index : 0})) {
      path.mtu = path_mtu_within(route->mtu);
    }
  }
  return path;
}

Result<fabric::PortClaim> Router::claim(const fabric::Service& service) {
  return ports_.claim(service);
}

Result<fabric::PortClaim> Router::advertise(const fabric::Service& service) {
  const bool forced = settings_.wire == Wire::roce;
  fabric::PortClaim claim;
  if (settings_.may_use_roce() && (forced || !service.address.ip.is_loopback())) {
    WEFT_CHECK(open_to_other_hosts());
    // Otherwise another fabric's listener has the port, and other hosts reach that one.
    if (Result<fabric::PortClaim> outside =
            open_port() ? links_.port.advertise(service) : fail(EADDRINUSE)) {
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
  return path.slot ? links_.switchboard.reach(*path.slot) : outlet_.prepare(path.route.destination);
}

void Router::send(const wire::CmMessage& message, const cm::Path& path) {
  const OutgoingMad mad{wire::encode(message), path};
  if (path.slot) return (void)send_mad(mad);
  if (waiting_mads_.size() == most_waiting_mads) return;
  waiting_mads_.push_back(mad);
  if (!resume_mads_.linked()) send_waiting_mads();
}

bool Router::is_backed_up(const cm::Path& path) {
  return path.slot ? links_.switchboard.is_backed_up(*path.slot) : !waiting_mads_.empty();
}

void Router::send_waiting_mads() {
  while (!waiting_mads_.empty() && send_mad(waiting_mads_.front()).outcome != Sent::blocked)
    waiting_mads_.pop_front();
}

Sent Router::send_mad(const OutgoingMad& mad) {
  const cm::Path& path = mad.path;
  const auto send = [&](const wire::Run& run, const Segments& payload) -> Sent {
    if (path.slot) {
      links_.switchboard.send_management(*path.slot, mad.bytes, path.route);
      return {Sent::taken, run.length};
    }
    const auto destination = remote(path.route, run.dest_qp, true);
    if (destination && outlet_.prepare(destination->address))
      return outlet_.send(*destination, run, payload, resume_mads_);
    ++device_.counters.send_discards;
    if (!destination)
      inspect::explain("a message of rdma_cm was dropped: {}", destination.error().description);
    return {Sent::taken, run.length};
  };
  return let_out(path.route, wire::management_run,
                 Segments(plain_segment(mad.bytes.data(), mad.bytes.size())), send);
}

}  // namespace weft::adapter
