// The UDP sockets, with the options that RoCE v2 needs.
#pragma once

#include "base/descriptor.hpp"
#include "base/ip_address.hpp"

namespace weft::link::udp {

/// One more socket on the port. EADDRINUSE if the others do not share it with our user, or if there
/// are any though it is to be the `first`.
Result<Descriptor> open_shared_socket(bool first);

/// From now on each packet comes with its traffic class and hop limit. Only a datagram's GRH shows
/// them, and they lengthen every read.
void report_ip_headers(const Descriptor& socket);

/// Receives one multicast group on one interface.
Result<Descriptor> open_group_socket(const IpAddress& group, std::uint32_t interface_index);

struct SendingSocket {
  Descriptor socket;
  IpAddress source{};  // to which it is bound, if any
  std::uint16_t port = 0;
  bool segments = false;  // the kernel has UDP_SEGMENT
};
/// With `loop_multicast`, this host's own members get our multicast from the network stack.
Result<SendingSocket> open_sending_socket(const SocketAddress& source, bool loop_multicast);
inline Result<SendingSocket> open_sending_socket(int family, bool loop_multicast) {
  return open_sending_socket({any_address(family)}, loop_multicast);
}

}  // namespace weft::link::udp
