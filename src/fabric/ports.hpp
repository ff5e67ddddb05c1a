// rdma_cm ports, shared among the processes of a fabric.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/ip_address.hpp"
#include "fabric/names.hpp"

namespace weft::fabric {

/// An address and port within a port space. An IPv6 wildcard takes IPv4 too unless `only_family`.
struct Service {
  std::string_view space;
  SocketAddress address;
  bool only_family = false;
};

/// Claims last as long as their descriptors.
using PortClaim = std::vector<Descriptor>;

class Ports {
 public:
  Ports(Names names, wire::Slot slot, const Prober& prober)
      : names_(std::move(names)), slot_(slot), prober_(prober) {}

  /// Fails if any process, this one included, has claimed an address that overlaps. As in Linux,
  /// that is EADDRNOTAVAIL if either is a wildcard, and otherwise EADDRINUSE.
  Result<PortClaim> claim(const Service& service) const;
  /// Lets find_listener() find this process.
  Result<PortClaim> advertise(const Service& service) const;
  std::optional<wire::Slot> find_listener(std::string_view space, const SocketAddress& address);

 private:
  Names names_;
  wire::Slot slot_;
  const Prober& prober_;
  wire::Slot last_found_{};
};

}  // namespace weft::fabric
