// The UDP sockets, with the options that RoCE v2 needs.
#pragma once

#include <vector>

#include "base/descriptor.hpp"
#include "base/ip_address.hpp"

namespace weft::link::udp {

/// All the lanes, in order. EADDRINUSE if any socket has the port.
Result<std::vector<Descriptor>> open_lanes();

/// From now on each packet comes with its traffic class and hop limit. Only a datagram's GRH shows
/// them, and they lengthen every read.
void report_ip_headers(const Descriptor& socket);

/// Receives one multicast group on one interface.
Result<Descriptor> open_group_socket(const IpAddress& group, std::uint32_t interface_index);

struct SendingSocket {
  Descriptor socket;
  std::uint16_t port = 0;
  bool segments = false;  // the kernel has UDP_SEGMENT
};
/// With `loop_multicast`, this host's own members get our multicast from the network stack.
Result<SendingSocket> open_sending_socket(int family, bool loop_multicast);

}  // namespace weft::link::udp
