#include "link/udp/sockets.hpp"

#include <linux/filter.h>
#include <netinet/udp.h>

#include <cstring>

#include "base/ip_socket.hpp"
#include "fabric/lanes.hpp"
#include "wire/mad.hpp"
#include "wire/packet.hpp"

namespace weft::link::udp {
namespace {

// The kernel gives no more than net.core.rmem_max and wmem_max allow.
constexpr int wanted_buffer_bytes = 4 << 20;

using ip_socket::local_address;
using ip_socket::set;

Result<Descriptor> open_udp(int family) { return ip_socket::open(family, SOCK_DGRAM); }

Result<int> widest_family() {
  const Result<Descriptor> trial = open_udp(AF_INET6);
  if (!trial && trial.error().is_shortage()) return fail(trial.error());
  return trial ? AF_INET6 : AF_INET;
}

Result<Descriptor> open_receiver(const SocketAddress& address, bool shared) {
  WEFT_TRY(socket, open_udp(address.family()));
  const bool v6 = address.family() == AF_INET6;
  // The ICRC covers the destination address, so it must be known.
  if ((shared && !set(socket, SOL_SOCKET, SO_REUSEPORT, 1)) ||
      !(v6 ? set(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0) &&
                 set(socket, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1)
           : set(socket, IPPROTO_IP, IP_PKTINFO, 1))) {
    return fail_with_errno();
  }
  // The rest helps where the kernel has it. Adapters send no UDP checksum, even over IPv6.
  set(socket, IPPROTO_UDP, UDP_NO_CHECK6_RX, 1);
  set(socket, IPPROTO_UDP, UDP_GRO, 1);
  set(socket, SOL_SOCKET, SO_RCVBUF, wanted_buffer_bytes);
  set(socket, IPPROTO_IP, IP_MULTICAST_ALL, 0);
  if (v6) set(socket, IPPROTO_IPV6, IPV6_MULTICAST_ALL, 0);
  WEFT_CHECK(ip_socket::bind(socket, address));
  return std::move(socket);
}

/// The filter sees the UDP payload, and returns a lane. A load past the end gives lane 0.
bool attach_steering(const Descriptor& socket) {
  constexpr std::uint32_t mad = wire::bth_size + 8;
  constexpr std::uint32_t first_id = mad + 24;
  constexpr std::uint32_t slot_in_qpn = std::countr_zero(wire::qps_per_slot);

  const auto is = [](auto value, std::uint8_t if_so, std::uint8_t if_not) {
    return sock_filter{BPF_JMP | BPF_JEQ | BPF_K, if_so, if_not, static_cast<std::uint32_t>(value)};
  };
  const auto step = [](int code, std::uint32_t operand) {
    return sock_filter{static_cast<std::uint16_t>(code), 0, 0, operand};
  };
  std::array program{
      step(BPF_LD | BPF_W | BPF_ABS, 4),  // the destination QP
      step(BPF_ALU | BPF_AND | BPF_K, wire::mask24),
      is(wire::management_qpn.value, 2, 0),
      step(BPF_ALU | BPF_RSH | BPF_K, slot_in_qpn),
      step(BPF_JMP | BPF_JA, 8),
      step(BPF_LD | BPF_H | BPF_ABS, mad + 16),  // the kind of CM message
      is(wire::CmKind::request, 8, 0),
      is(wire::CmKind::lookup_request, 7, 0),
      is(wire::CmKind::lookup_reply, 0, 2),
      step(BPF_LD | BPF_W | BPF_ABS, first_id),  // the receiver's id
      step(BPF_JMP | BPF_JA, 1),
      step(BPF_LD | BPF_W | BPF_ABS, first_id + 4),
      step(BPF_ALU | BPF_RSH | BPF_K, wire::bits_below_slot_in_id),
      step(BPF_ALU | BPF_AND | BPF_K, fabric::lane_count - 1),
      step(BPF_RET | BPF_A, 0),
      step(BPF_RET | BPF_K, fabric::common_lane),
  };
  return set(socket, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF,
             sock_fprog{program.size(), program.data()});
}

}  // namespace

Result<std::vector<Descriptor>> open_lanes() {
  WEFT_TRY(family, widest_family());
  const SocketAddress address{any_address(family), wire::roce_port};
  // Joining someone else's group, or what is left of an old one, would shuffle the lanes.
  WEFT_CHECK(open_receiver(address, false));
  std::vector<Descriptor> lanes;
  for (std::uint32_t lane = 0; lane < fabric::lane_count; ++lane) {
    WEFT_TRY(socket, open_receiver(address, true));
    lanes.push_back(std::move(socket));
  }
  if (!attach_steering(lanes.front())) return fail_with_errno();
  return lanes;
}

// A socket for both families takes all four.
void report_ip_headers(const Descriptor& socket) {
  set(socket, IPPROTO_IP, IP_RECVTOS, 1);
  set(socket, IPPROTO_IP, IP_RECVTTL, 1);
  set(socket, IPPROTO_IPV6, IPV6_RECVTCLASS, 1);
  set(socket, IPPROTO_IPV6, IPV6_RECVHOPLIMIT, 1);
}

Result<Descriptor> open_group_socket(const IpAddress& group, std::uint32_t interface_index) {
  const SocketAddress address{group, wire::roce_port, interface_index};
  WEFT_TRY(socket, open_receiver(address, true));
  report_ip_headers(socket);
  group_req request{.gr_interface = interface_index};
  address.store(request.gr_group);
  if (!set(socket, group.is_v4() ? IPPROTO_IP : IPPROTO_IPV6, MCAST_JOIN_GROUP, request))
    return fail_with_errno();
  return std::move(socket);
}

Result<SendingSocket> open_sending_socket(int family, bool loop_multicast) {
  WEFT_TRY(socket, open_udp(family));
  // The ICRC covers the IPv4 identification. An unconnected socket that never fragments sends 0,
  // and counts up from there within a segmented batch.
  const int loop = loop_multicast ? 1 : 0;
  const bool ready = family == AF_INET
                         ? set(socket, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO) &&
                               set(socket, IPPROTO_IP, IP_MULTICAST_LOOP, loop)
                         : set(socket, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO) &&
                               set(socket, IPPROTO_IPV6, IPV6_MULTICAST_LOOP, loop);
  if (!ready) return fail_with_errno();
  set(socket, SOL_SOCKET, SO_SNDBUF, wanted_buffer_bytes);
  const bool segments = set(socket, IPPROTO_UDP, UDP_SEGMENT, 0);
  WEFT_CHECK(ip_socket::bind(socket, {any_address(family)}));
  WEFT_TRY(bound, local_address(socket));
  return SendingSocket{std::move(socket), bound.port, segments};
}

}  // namespace weft::link::udp
