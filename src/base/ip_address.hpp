#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>

namespace weft {

/// An IPv6 address, or an IPv4 one as ::ffff:a.b.c.d. A RoCE v2 GID is exactly this.
struct IpAddress {
  std::array<std::uint8_t, 16> bytes;

  static IpAddress from_bytes(const void* sixteen);
  static IpAddress from_v4(const void* four);

  bool is_v4() const;
  const std::uint8_t* v4_bytes() const { return &bytes[12]; }
  /// :: or 0.0.0.0.
  bool is_any() const;
  bool is_loopback() const;
  bool is_multicast() const;
  bool is_link_local() const { return bytes[0] == 0xFE && (bytes[1] & 0xC0) == 0x80; }
  std::string to_string() const;
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy misreads the generated comparison.
  friend auto operator<=>(const IpAddress&, const IpAddress&) = default;
};

struct SocketAddress {
  IpAddress ip{};
  std::uint16_t port = 0;
  std::uint32_t scope = 0;  // the interface of a link-local address

  /// Nothing unless the family is AF_INET or AF_INET6.
  static std::optional<SocketAddress> from(const sockaddr* address);
  /// Returns the length used.
  socklen_t store(sockaddr_storage& into) const;
  int family() const { return ip.is_v4() ? AF_INET : AF_INET6; }
  std::string to_string() const;
};

IpAddress any_address(int family);
IpAddress loopback_address(int family);

}  // namespace weft
