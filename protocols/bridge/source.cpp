#include "protocols/bridge/source.hpp"

#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <vector>

namespace weft::bridge {
namespace {

constexpr Error from_afar{"source address", EACCES,
                          "the client is on none of this host's subnets; see --source"};
constexpr Error no_way_on{
    "source address", EACCES,
    "the client's interface has no address of the server's kind; see --source"};

bool is_ipv4(const Address& address) { return address.native()->sa_family == AF_INET; }
const sockaddr_in6& ipv6_of(const Address& address) {
  return *reinterpret_cast<const sockaddr_in6*>(address.native());
}

std::span<const std::byte> bytes_of(const Address& address) {
  if (!is_ipv4(address)) return std::as_bytes(std::span(&ipv6_of(address).sin6_addr, 1));
  const auto* const ipv4 = reinterpret_cast<const sockaddr_in*>(address.native());
  return std::as_bytes(std::span(&ipv4->sin_addr, 1));
}

bool is_loopback(const Address& address) {
  return is_ipv4(address) ? bytes_of(address).front() == std::byte{IN_LOOPBACKNET}
                          : IN6_IS_ADDR_LOOPBACK(&ipv6_of(address).sin6_addr);
}

bool is_link_local(const Address& address) {
  return !is_ipv4(address) && IN6_IS_ADDR_LINKLOCAL(&ipv6_of(address).sin6_addr);
}

/// One of this host's addresses.
struct Assignment {
  std::string interface;
  Address address;
  Address mask;

  bool is(const Address& other) const {
    return std::ranges::equal(bytes_of(address), bytes_of(other));
  }

  bool has_in_subnet(const Address& other) const {
    if (is_ipv4(address) != is_ipv4(other)) return false;
    if (is_link_local(other) && ipv6_of(other).sin6_scope_id != ipv6_of(address).sin6_scope_id) {
      return false;
    }
    const auto ours = bytes_of(address), theirs = bytes_of(other), bits = bytes_of(mask);
    for (std::size_t i = 0; i < bits.size(); ++i) {
      if (((ours[i] ^ theirs[i]) & bits[i]) != std::byte{}) return false;
    }
    return true;
  }

  int prefix_length() const {
    int length = 0;
    for (const std::byte each : bytes_of(mask)) {
      length += std::popcount(std::to_integer<unsigned>(each));
    }
    return length;
  }
};

/// All but those of loopback.
Result<std::vector<Assignment>> assignments() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return fail("getifaddrs", errno);
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Assignment> found;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if ((each->ifa_flags & IFF_UP) == 0) continue;
    if (each->ifa_addr == nullptr || each->ifa_netmask == nullptr) continue;
    const Result<Address> address = Address::from_native(*each->ifa_addr);
    const Result<Address> mask = Address::from_native(*each->ifa_netmask);
    if (!address || !mask || is_loopback(*address)) continue;
    // An address may have a label, as in "eth0:1".
    found.push_back({{each->ifa_name, std::strcspn(each->ifa_name, ":")}, *address, *mask});
  }
  return found;
}

/// The narrowest subnet with the client in it.
const Assignment* subnet_of(const Address& client, const Address& reached,
                            const std::vector<Assignment>& all) {
  if (is_link_local(client) && ipv6_of(client).sin6_scope_id == 0) {
    // rdma_cm need not name the link. A link-local address that only one link has does.
    const auto is_reached = [&](const Assignment& each) { return each.is(reached); };
    if (!is_link_local(reached) || std::ranges::count_if(all, is_reached) != 1) return nullptr;
    return &*std::ranges::find_if(all, is_reached);
  }
  const Assignment* subnet = nullptr;
  for (const Assignment& each : all) {
    if (!each.has_in_subnet(client)) continue;
    if (subnet == nullptr || each.prefix_length() > subnet->prefix_length()) subnet = &each;
  }
  return subnet;
}

}  // namespace

Address unmapped(const Address& address) {
  if (is_ipv4(address) || !IN6_IS_ADDR_V4MAPPED(&ipv6_of(address).sin6_addr)) return address;
  sockaddr_in ipv4{.sin_family = AF_INET, .sin_port = htons(address.port())};
  std::memcpy(&ipv4.sin_addr, bytes_of(address).last(sizeof ipv4.sin_addr).data(),
              sizeof ipv4.sin_addr);
  return *Address::from_native(reinterpret_cast<const sockaddr&>(ipv4));
}

Address wildcard_like(const Address& address) {
  const sockaddr_in6 ipv6{.sin6_family = AF_INET6};
  return is_ipv4(address) ? Address()
                          : *Address::from_native(reinterpret_cast<const sockaddr&>(ipv6));
}

Result<std::optional<Address>> choose_source(const Address& client, const Address& reached,
                                             const Address& server) {
  if (is_loopback(client) && is_loopback(reached)) return std::optional<Address>();
  // An RDMA client names its own address, so loopback is believed only on loopback.
  const Address& seen = is_loopback(client) ? reached : client;
  WEFT_TRY(all, assignments());
  const Assignment* const subnet = subnet_of(seen, reached, all);
  if (subnet == nullptr) return fail(from_afar);

  const auto merit = [&](const Assignment& each) {
    return std::tuple(each.is(seen), subnet->has_in_subnet(each.address), each.is(reached),
                      each.interface == subnet->interface);
  };
  const Assignment* best = nullptr;
  for (const Assignment& each : all) {
    if (is_ipv4(each.address) != is_ipv4(server)) continue;
    if (is_link_local(each.address) != is_link_local(server)) continue;
    if (!subnet->has_in_subnet(each.address) && each.interface != subnet->interface) continue;
    if (best == nullptr || merit(each) > merit(*best)) best = &each;
  }
  if (best == nullptr) return fail(no_way_on);
  return std::optional(best->address);
}

}  // namespace weft::bridge
