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
  int mtu_shift = std::countr_zero(mtu);

  /// Null unless the peer is on this host.
  DirectPath* direct() const { return path->nature().direct; }
  Lane* lane() const { return path->nature().lane; }
  bool reliable() const { return wire::is_reliable(service); }
  std::uint32_t packets_for(std::uint32_t length) const {
    return length == 0 ? 1 : ((length - 1) >> mtu_shift) + 1;
  }

  wire::Run run(wire::Operation operation, wire::Psn psn) const {
    return {.service = service,
            .operation = operation,
            .dest_qp = qp,
            .psn = psn,
            .mtu = mtu,
            .source_qp = own_qp};
  }
};

/// A call moves about this much before it lets others have the link and the lock.
inline constexpr std::uint32_t burst_bytes = 1U << 20;

}  // namespace weft::transport::ib
