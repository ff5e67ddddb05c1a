#include "adapter/router.hpp"

#include "inspect/explain.hpp"

namespace weft::adapter {
namespace {

using transport::Sent;

constexpr std::uint8_t usual_hop_limit = 64;
// The CM sends a message again if it gets no answer, so a full queue may drop.
constexpr std::size_t most_waiting_mads = 65536;

/// The path to an address where nothing is. As on hardware, only the retry timer finds out.
class Nowhere final : public transport::Path {
 public:
  Nowhere(std::string reason, TaskList& agenda) : reason_(std::move(reason)), agenda_(agenda) {}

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

Router::Router(const Settings& settings, verbs::Device& device,
               const std::vector<HostAddress>& addresses, link::local::Link& local)
    : settings_(settings),
      device_(device),
      addresses_(addresses),
      local_(local),
      ports_(link::local::Names(settings.fabric), device.slot),
      resume_mads_([this] { send_mads(); }) {}

bool Router::has_address(const IpAddress& address) {
  return address.is_loopback() || is_own_gid(address);
}

bool Router::is_own_gid(const IpAddress& gid) const {
  return gid == device_.port.gids[0].gid ||
         std::any_of(addresses_.begin(), addresses_.end(),
                     [&](const HostAddress& own) { return own.ip == gid; });
}

bool Router::uses_local_link(const wire::Route& route) {
  const verbs::Port& port = device_.port;
  if (!port.infiniband) return is_own_gid(route.destination);
  return route.lid == port.lid && (route.global == 0 || route.destination == port.gids[0].gid);
}

std::string Router::explain_unreachable(const wire::Route& route) const {
  const verbs::Port& port = device_.port;
  if (port.infiniband && route.lid != port.lid) {
    return text("the address has LID {}, and the only port on this link has LID {}", route.lid,
                port.lid);
  }
  return text("its GID {} is not one of this host's", route.destination.to_string());
}

Result<std::shared_ptr<transport::Path>> Router::connect(const wire::Route& route, wire::Qpn peer) {
  if (uses_local_link(route)) return local_.connect(peer.slot());
  return {std::make_shared<Nowhere>(explain_unreachable(route), device_.agenda)};
}

Sent Router::send_datagram(const wire::Route& route, const wire::Run& run, const Segments& payload,
                           Task& retry) {
  if (run.dest_qp == wire::multicast_qpn && route.destination.is_multicast()) {
    return local_.send_multicast(route, run, payload, retry);
  }
  if (uses_local_link(route))
    return local_.send_datagram(run.dest_qp.slot(), route, run, payload, retry);
  ++device_.counters.send_discards;
  inspect::explain("a datagram for QP {:#x} was dropped: {}", run.dest_qp.value,
                   explain_unreachable(route));
  return {Sent::taken, run.length};
}

Result<IpAddress> Router::source_for(const SocketAddress& destination) {
  if (has_address(destination.ip)) return destination.ip;
  if (destination.ip.is_multicast()) {
    const auto own = std::find_if(
        addresses_.begin(), addresses_.end(),
        [&](const HostAddress& address) { return address.ip.is_v4() == destination.ip.is_v4(); });
    return own != addresses_.end() ? own->ip : loopback_address(destination.family());
  }
  return inspect::refuse(EHOSTUNREACH, "rdma_resolve_addr: {} is not an address of this host",
                         destination.ip.to_string());
}

cm::Path Router::path_between(const IpAddress& source, const IpAddress& destination) {
  const verbs::Port& port = device_.port;
  if (port.infiniband) {
    return {{.source = port.gids[0].gid, .destination = port.gids[0].gid, .lid = port.lid},
            port.active_mtu};
  }
  // Any loopback address names this host, though it may be no GID.
  const auto gid_for = [&](const IpAddress& ip) {
    return ip.is_loopback() && !is_own_gid(ip) ? port.gids[0].gid : ip;
  };
  return {{.source = gid_for(source),
           .destination = gid_for(destination),
           .hop_limit = usual_hop_limit,
           .global = 1},
          port.active_mtu};
}

Result<link::local::PortClaim> Router::claim(const link::local::Service& service) {
  return ports_.claim(service);
}

Result<link::local::PortClaim> Router::advertise(const link::local::Service& service) {
  return ports_.advertise(service);
}

std::optional<wire::Slot> Router::find_listener(std::string_view space,
                                                const SocketAddress& address) {
  return ports_.find_listener(space, address);
}

void Router::send(const wire::CmMessage& message, const cm::Path& path) {
  if (!path.slot || mads_.size() == most_waiting_mads) return;
  mads_.push_back({wire::encode(message), path});
  if (!resume_mads_.linked()) send_mads();
}

void Router::send_mads() {
  constexpr wire::Run run{.service = wire::Service::ud,
                          .operation = wire::Operation::send,
                          .flags = wire::Run::first | wire::Run::last,
                          .dest_qp = wire::management_qpn,
                          .length = sizeof(wire::Mad),
                          .mtu = sizeof(wire::Mad),
                          .source_qp = wire::management_qpn,
                          .qkey = wire::management_qkey};
  for (; !mads_.empty(); mads_.pop_front()) {
    const OutgoingMad& mad = mads_.front();
    const Segments payload(plain_segment(mad.bytes.data(), mad.bytes.size()));
    if (local_.send_datagram(*mad.path.slot, mad.path.route, run, payload, resume_mads_).outcome ==
        Sent::blocked)
      return;
  }
}

}  // namespace weft::adapter
