#include "link/udp/sockets.hpp"

#include <netinet/udp.h>

#include <cstring>

#include "base/ip_socket.hpp"
#include "base/newer_linux.hpp"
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

}  // namespace

Result<Descriptor> open_shared_socket(bool first) {
  WEFT_TRY(family, widest_family());
  const SocketAddress address{any_address(family), wire::roce_port};
  // Another program's group is not ours to steer.
  if (first) WEFT_CHECK(open_receiver(address, false));
  return open_receiver(address, true);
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
  // IPv6 gives a member the group's datagrams from every interface. Before Linux 5.7 this fails.
  if (!group.is_v4()) set(socket, SOL_SOCKET, SO_BINDTOIFINDEX, interface_index);
  group_req request{.gr_interface = interface_index};
  address.store(request.gr_group);
  if (!set(socket, group.is_v4() ? IPPROTO_IP : IPPROTO_IPV6, MCAST_JOIN_GROUP, request))
    return fail_with_errno();
  return std::move(socket);
}

Result<SendingSocket> open_sending_socket(const SocketAddress& source, bool loop_multicast) {
  const int family = source.family();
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
  WEFT_CHECK(ip_socket::bind(socket, source));
  WEFT_TRY(bound, local_address(socket));
  return SendingSocket{std::move(socket), source.ip, bound.port, segments};
}

}  // namespace weft::link::udp
