#pragma once

#include "transport/link.hpp"
#include "verbs/queue_pair.hpp"

namespace weft::transport::ib {

/// What a connection's requester and responder both know of the other end.
struct Peer {
  std::shared_ptr<Path> path;
  wire::Service service;
  wire::Qpn own_qp;
  wire::Qpn qp;
  std::uint32_t mtu;

  /// Null unless the peer is on this host.
  DirectPath* direct() const { return path->nature().direct; }
  bool send_brief(wire::Brief headers, std::span<const std::byte> payload) const {
    return direct() != nullptr && direct()->send_brief(headers, payload);
  }
  bool reliable() const { return wire::is_reliable(service); }
  std::uint32_t packets_for(std::uint32_t length) const { return wire::packets_for(length, mtu); }

  wire::Run run(wire::Operation operation, wire::Psn psn) const {
    return {.service = service,
            .operation = operation,
            .dest_qp = qp,
            .psn = psn,
            .mtu = mtu,
            .source_qp = own_qp};
  }
  wire::Brief brief(wire::Operation operation, std::uint8_t flags, wire::Psn psn,
                    std::uint32_t immediate_or_msn) const {
    return {qp, psn, immediate_or_msn, operation, flags, static_cast<std::uint16_t>(mtu)};
  }
};

/// A call moves about this much before it lets others have the link and the lock.
inline constexpr std::uint32_t burst_bytes = 1U << 20;

}  // namespace weft::transport::ib
