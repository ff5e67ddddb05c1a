#include "adapter/kernel_routes.hpp"

#include <linux/rtnetlink.h>

#include <cstring>
#include <span>

#include "base/ip_socket.hpp"
#include "base/no_cancel.hpp"
#include "base/text.hpp"
#include "wire/packet.hpp"

namespace weft::adapter {
namespace {

using Bytes = std::span<const std::uint8_t>;

/// Zero if there are too few bytes.
template <class T>
T read_as(Bytes bytes) {
  T value{};
  if (bytes.size() >= sizeof value) std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

/// Empty if the list has none of that type.
Bytes find_attribute(Bytes list, int type) {
  for (;;) {
    const auto header = read_as<rtattr>(list);
    if (header.rta_len < sizeof header || header.rta_len > list.size()) return {};
    if ((header.rta_type & NLA_TYPE_MASK) == type)
      return list.first(header.rta_len).subspan(sizeof header);
    list = list.subspan(std::min<std::size_t>(RTA_ALIGN(header.rta_len), list.size()));
  }
}

/// One question to rtnetlink. Its answer takes its place: a `Header`, and then attributes.
template <class Header>
class Query {
 public:
  Query(std::uint16_t type, const Header& header) : message_{{0, type, NLM_F_REQUEST}, header} {}

  void add(std::uint16_t type, const void* value, std::size_t size) {
    const rtattr header{static_cast<std::uint16_t>(RTA_LENGTH(size)), type};
    std::memcpy(&message_.attributes[used_], &header, sizeof header);
    std::memcpy(&message_.attributes[used_ + sizeof header], value, size);
    used_ += RTA_SPACE(size);
  }
  void add(std::uint16_t type, const IpAddress& ip) {
    add(type, ip.is_v4() ? ip.v4_bytes() : ip.bytes.data(), ip.is_v4() ? 4 : 16);
  }

  /// The kernel has answered by the time that the question is sent.
  Status ask() {
    const NoCancel guard;
    WEFT_TRY(netlink, ip_socket::open(AF_NETLINK, SOCK_RAW));
    constexpr std::size_t headers = offsetof(Message, attributes);
    message_.envelope.nlmsg_len = headers + used_;
    if (send(netlink.number(), &message_, headers + used_, 0) < 0) return fail_with_errno();
    const ssize_t size = recv(netlink.number(), &message_, sizeof message_, 0);
    if (size < ssize_t{headers} || message_.envelope.nlmsg_type == NLMSG_ERROR) return fail(ENOENT);
    used_ = size - headers;
    return {};
  }

  const Header& header() const { return message_.header; }
  Bytes attribute(int type) const {
    return find_attribute({message_.attributes.data(), used_}, type);
  }

 private:
  struct Message {
    nlmsghdr envelope;
    Header header;
    std::array<std::uint8_t, 4096> attributes;
  } message_;
  std::size_t used_ = 0;
};

/// Adds what a socket does not show: the next hop, and a hop limit that the route has of its own.
Status complete_by_netlink(KernelRoute& route) {
  const std::uint8_t bits = route.destination.ip.is_v4() ? 32 : 128;
  Query query(RTM_GETROUTE,
              rtmsg{static_cast<std::uint8_t>(route.destination.family()), bits, bits});
  query.add(RTA_DST, route.destination.ip);
  query.add(RTA_SRC, route.source.ip);
  if (const std::uint32_t scope =
          std::max({route.source.scope, route.destination.scope, route.interface});
      scope != 0)
    query.add(RTA_OIF, &scope, sizeof scope);
  WEFT_CHECK(query.ask());

  const Bytes own_limit = find_attribute(query.attribute(RTA_METRICS), RTAX_HOPLIMIT);
  if (const auto limit = read_as<std::uint32_t>(own_limit); limit != 0) route.hop_limit = limit;
  if (query.header().rtm_type != RTN_UNICAST) return {};
  // An IPv4 route may lead by an IPv6 router.
  const Bytes via = query.attribute(RTA_VIA);
  const Bytes router =
      via.size() > sizeof(rtvia) ? via.subspan(sizeof(rtvia)) : query.attribute(RTA_GATEWAY);
  route.next_hop = {router.size() == 4    ? IpAddress::from_v4(router.data())
                    : router.size() == 16 ? IpAddress::from_bytes(router.data())
                                          : route.destination.ip,
                    0, read_as<std::uint32_t>(query.attribute(RTA_OIF))};
  return {};
}

Result<Descriptor> open_from(const SocketAddress& source, int family) {
  WEFT_TRY(socket, ip_socket::open(family, SOCK_DGRAM));
  if (!source.ip.is_any()) WEFT_CHECK(ip_socket::bind(socket, {source.ip, 0, source.scope}));
  return std::move(socket);
}

Result<KernelRoute> look_up_by_socket(const SocketAddress& source,
                                      const SocketAddress& destination) {
  WEFT_TRY(socket, open_from(source, destination.family()));
  WEFT_CHECK(ip_socket::connect(socket, {destination.ip, wire::roce_port, destination.scope}));
  const bool v4 = destination.ip.is_v4();
  const int level = v4 ? IPPROTO_IP : IPPROTO_IPV6;
  WEFT_TRY(mtu, ip_socket::get(socket, level, v4 ? IP_MTU : IPV6_MTU));
  WEFT_TRY(hop_limit, ip_socket::get(socket, level, v4 ? IP_TTL : IPV6_UNICAST_HOPS));
  WEFT_TRY(local, ip_socket::local_address(socket));
  return KernelRoute{{local.ip, 0, local.scope},
                     {destination.ip, 0, destination.ip.is_link_local() ? destination.scope : 0},
                     static_cast<std::uint32_t>(mtu),
                     static_cast<std::uint8_t>(hop_limit)};
}

Query<ndmsg> query_about(const SocketAddress& neighbour) {
  Query query(RTM_GETNEIGH, ndmsg{.ndm_family = static_cast<std::uint8_t>(neighbour.family()),
                                  .ndm_ifindex = static_cast<int>(neighbour.scope)});
  query.add(NDA_DST, neighbour.ip);
  return query;
}

std::uint16_t state_of(const SocketAddress& neighbour) {
  Query query = query_about(neighbour);
  return query.ask() ? query.header().ndm_state : NUD_NONE;
}

/// Without privileges, only a packet makes the kernel ask. This one is empty, and for the port that
/// discards (RFC 863).
bool solicit(const KernelRoute& route) {
  constexpr std::uint16_t discard_port = 9;
  const NoCancel guard;
  const Result<Descriptor> socket = open_from(route.source, route.destination.family());
  if (!socket) return false;
  ip_socket::leave_by(*socket, route.destination.family(), route.interface);
  const SocketAddress target{route.destination.ip, discard_port, route.destination.scope};
  return static_cast<bool>(ip_socket::send_to(*socket, target, {}));
}

}  // namespace

Result<KernelRoute> look_up_route(const SocketAddress& source, const SocketAddress& destination,
                                  std::uint32_t interface) {
  WEFT_TRY(route, look_up_by_socket(source, destination));
  route.interface = interface;
  const Status completed = complete_by_netlink(route);
  if (!completed && completed.error().is_shortage()) return fail(completed.error());
  // To IPv6 the interface is only a wish.
  if (interface != 0 && route.next_hop && route.next_hop->scope != interface)
    return fail(ENETUNREACH);
  return route;
}

bool awaits_neighbour(const KernelRoute& route) {
  if (!route.next_hop) return false;
  const std::uint16_t state = state_of(*route.next_hop);
  if (state != NUD_NONE && state != NUD_FAILED) return state == NUD_INCOMPLETE;
  // A tunnel has no such entry even now.
  return solicit(route) && state_of(*route.next_hop) == NUD_INCOMPLETE;
}

Result<LinkAddress> link_address_for(const KernelRoute& route, std::uint32_t interface) {
  Query link(RTM_GETLINK, ifinfomsg{.ifi_index = static_cast<int>(interface)});
  WEFT_CHECK(link.ask());
  LinkAddress found{read_as<decltype(found.mac)>(link.attribute(IFLA_ADDRESS))};
  const Bytes details = link.attribute(IFLA_LINKINFO);
  constexpr std::array<std::uint8_t, 5> vlan{"vlan"};
  if (std::ranges::equal(find_attribute(details, IFLA_INFO_KIND), vlan)) {
    found.vlan = read_as<std::uint16_t>(
        find_attribute(find_attribute(details, IFLA_INFO_DATA), IFLA_VLAN_ID));
  }
  if (const IpAddress& group = route.destination.ip; group.is_multicast()) {
    // RFC 1112 and RFC 2464.
    found.mac = {0x33, 0x33, group.bytes[12], group.bytes[13], group.bytes[14], group.bytes[15]};
    if (group.is_v4()) {
      found.mac = {0x01, 0x00, 0x5E, found.mac[3], found.mac[4], found.mac[5]};
      found.mac[3] &= 0x7F;
    }
  } else if (route.next_hop) {
    Query neighbour = query_about(*route.next_hop);
    if (!neighbour.ask() || neighbour.attribute(NDA_LLADDR).size() != found.mac.size())
      return fail(EHOSTUNREACH);
    found.mac = read_as<decltype(found.mac)>(neighbour.attribute(NDA_LLADDR));
  }
  return found;
}

std::string describe_silence(const KernelRoute& route) {
  const IpAddress& silent = route.next_hop->ip;
  return text("{} {} does not answer {}",
              silent == route.destination.ip ? "the host" : "the router", silent.to_string(),
              silent.is_v4() ? "ARP" : "neighbour discovery");
}

}  // namespace weft::adapter
