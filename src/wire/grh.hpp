// The 40 bytes that precede a UD message in its receive buffer, and the IP headers behind them.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "wire/run.hpp"

namespace weft::wire {

inline constexpr std::size_t ipv4_header_size = 20;
inline constexpr std::size_t ipv6_header_size = 40;
inline constexpr std::size_t udp_header_size = 8;
inline constexpr std::uint8_t usual_hop_limit = 64;

using Grh = std::array<std::byte, ipv6_header_size>;

/// Writes the IPv4 or IPv6 header before `length` bytes, and returns its size.
std::size_t write_ip_header(std::byte* into, const Route& route, std::size_t length,
                            std::uint16_t identification = 0, std::uint8_t protocol = IPPROTO_UDP);

// The Internet checksum (RFC 1071), in two steps so that it can cover several pieces.
std::uint64_t sum_of_words(std::span<const std::byte> bytes);
std::uint16_t checksum_of(std::uint64_t sum);

/// A real GRH on InfiniBand. On RoCE v2, the IPv6 header, or 20 zeros and the IPv4 header.
Grh make_grh(const Route& route, const Run& datagram, bool roce);

/// The addresses, traffic class, flow label and hop limit.
std::optional<Route> parse_grh(const Grh& grh);

}  // namespace weft::wire
