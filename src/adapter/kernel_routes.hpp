// What the kernel's routing and neighbour tables say. None of it takes a privilege.
#pragma once

#include <optional>

#include "base/ip_address.hpp"
#include "base/result.hpp"

namespace weft::adapter {

struct KernelRoute {
  /// With port 0. Only a link-local address has a scope.
  SocketAddress source;
  SocketAddress destination;
  std::uint32_t mtu = 0;
  std::uint8_t hop_limit = 0;
  /// The router or the destination itself, with its interface as the scope. Empty if the route
  /// stays within the host, or if a sandbox hides it.
  std::optional<SocketAddress> next_hop;
  /// The one that it must leave by, or 0.
  std::uint32_t interface = 0;
};

/// Sends nothing. Unless `source` is the wildcard, rules that choose by source apply. With an
/// `interface` that has no route there, Linux takes an IPv4 address to be on that link.
Result<KernelRoute> look_up_route(const SocketAddress& source, const SocketAddress& destination,
                                  std::uint32_t interface);

/// Whether the next hop has yet to answer ARP or neighbour discovery. Has the kernel ask, if it is
/// not asking already. False where that cannot be known, so that sending gets its chance.
bool awaits_neighbour(const KernelRoute& route);
struct LinkAddress {
  std::array<std::uint8_t, 6> mac{};
  std::uint16_t vlan = 0xFFFF;  // none
};
/// Where frames for the route go. `interface` has its source. The next hop must have answered.
Result<LinkAddress> link_address_for(const KernelRoute& route, std::uint32_t interface);
/// Says who has not answered.
std::string describe_silence(const KernelRoute& route);

}  // namespace weft::adapter
