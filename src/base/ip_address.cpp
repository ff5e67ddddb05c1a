#include "base/ip_address.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>

#include "base/text.hpp"

namespace weft {
namespace {

constexpr std::array<std::uint8_t, 12> v4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF};

}  // namespace

IpAddress IpAddress::from_bytes(const void* sixteen) {
  IpAddress address{};
  std::memcpy(address.bytes.data(), sixteen, address.bytes.size());
  return address;
}

IpAddress IpAddress::from_v4(const void* four) {
  IpAddress address{};
  std::memcpy(address.bytes.data(), v4_prefix.data(), v4_prefix.size());
  std::memcpy(&address.bytes[v4_prefix.size()], four, 4);
  return address;
}

bool IpAddress::is_v4() const {
  return std::memcmp(bytes.data(), v4_prefix.data(), v4_prefix.size()) == 0;
}

bool IpAddress::is_any() const { return *this == any_address(is_v4() ? AF_INET : AF_INET6); }

bool IpAddress::is_loopback() const {
  return is_v4() ? v4_bytes()[0] == 127 : *this == loopback_address(AF_INET6);
}

bool IpAddress::is_multicast() const {
  return is_v4() ? (v4_bytes()[0] & 0xF0) == 0xE0 : bytes[0] == 0xFF;
}

std::string IpAddress::to_string() const {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  return is_v4() ? inet_ntop(AF_INET, v4_bytes(), buffer.data(), buffer.size())
                 : inet_ntop(AF_INET6, bytes.data(), buffer.data(), buffer.size());
}

IpAddress any_address(int family) {
  const in_addr any{};
  return family == AF_INET ? IpAddress::from_v4(&any) : IpAddress{};
}

IpAddress loopback_address(int family) {
  const in_addr v4{htonl(INADDR_LOOPBACK)};
  return family == AF_INET ? IpAddress::from_v4(&v4) : IpAddress::from_bytes(&in6addr_loopback);
}

std::optional<SocketAddress> SocketAddress::from(const sockaddr* address) {
  if (address == nullptr) return std::nullopt;
  if (address->sa_family == AF_INET) {
    sockaddr_in v4{};
    std::memcpy(&v4, address, sizeof v4);
    return SocketAddress{IpAddress::from_v4(&v4.sin_addr), ntohs(v4.sin_port)};
  }
  if (address->sa_family == AF_INET6) {
    sockaddr_in6 v6{};
    std::memcpy(&v6, address, sizeof v6);
    return SocketAddress{IpAddress::from_bytes(&v6.sin6_addr), ntohs(v6.sin6_port),
                         v6.sin6_scope_id};
  }
  return std::nullopt;
}

socklen_t SocketAddress::store(sockaddr_storage& into) const {
  if (ip.is_v4()) {
    sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
    std::memcpy(&v4.sin_addr, ip.v4_bytes(), sizeof v4.sin_addr);
    std::memcpy(&into, &v4, sizeof v4);
    return sizeof v4;
  }
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_scope_id = scope};
  std::memcpy(&v6.sin6_addr, ip.bytes.data(), sizeof v6.sin6_addr);
  std::memcpy(&into, &v6, sizeof v6);
  return sizeof v6;
}

std::string SocketAddress::to_string() const {
  return ip.is_v4() ? text("{}:{}", ip.to_string(), port) : text("[{}]:{}", ip.to_string(), port);
}

}  // namespace weft
