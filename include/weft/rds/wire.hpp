// The formats of RDS over InfiniBand, as Linux's rds_rdma has them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "weft/result.hpp"

namespace weft::rds {

using Bytes = std::span<const std::byte>;
using Port = std::uint16_t;

/// Where hosts listen for each other in rdma_cm's port space.
inline constexpr std::uint16_t service_ipv4 = 18634;
inline constexpr std::uint16_t service_ipv6 = 16385;
/// A host answers any message to this port with an empty one from it.
inline constexpr Port ping_port = 0;
inline constexpr std::size_t fragment_size = 4096;
/// Linux's limit, not the format's.
inline constexpr std::size_t largest_message = 1 << 20;

/// Starts each packet. All fragments of a message repeat its sequence, length and ports.
struct Header {
  static constexpr std::size_t size = 48;
  static constexpr std::uint8_t congestion_map = 1;
  static constexpr std::uint8_t ack_wanted = 2;
  static constexpr std::uint8_t resent = 4;

  std::uint64_t sequence = 0;
  std::uint64_t ack = 0;
  std::uint32_t length = 0;
  Port source = 0;
  Port destination = 0;
  std::uint8_t flags = 0;
  std::uint8_t credits = 0;

  friend bool operator==(const Header&, const Header&) = default;
};

inline constexpr std::size_t largest_packet = Header::size + fragment_size;

void encode(const Header& header, std::span<std::byte, Header::size> out);
/// Ignores the extensions, which offer memory or name memory that we never offer.
Result<Header> parse_header(Bytes packet);

/// One bit for each port that wants no more messages for now.
class CongestionMap {
 public:
  static constexpr std::size_t size = 8192;

  bool has(Port port) const { return (bytes_[port / 8] & bit(port)) != std::byte{}; }
  void add(Port port) { bytes_[port / 8] |= bit(port); }
  void remove(Port port) { bytes_[port / 8] &= ~bit(port); }
  bool is_empty() const;

  Bytes bytes() const { return bytes_; }
  Status assign(Bytes received);

 private:
  static std::byte bit(Port port) { return std::byte{1} << (port % 8); }

  std::array<std::byte, size> bytes_{};
};

/// The private data of a request, and of its acceptance.
struct Hello {
  /// Version 3.1, which every Linux accepts. 4.1 differs only in having types of service.
  static constexpr std::uint16_t usual_version = 0x0301;

  /// 4 or 16 bytes each.
  std::vector<std::byte> source;
  std::vector<std::byte> destination;
  std::uint16_t version = usual_version;
  /// Receives that the sender has posted. With 0 on either side, neither counts credits.
  std::uint32_t credits = 0;

  friend bool operator==(const Hello&, const Hello&) = default;
};

std::vector<std::byte> encode(const Hello& hello);
/// Gives the version that both sides have, and fails if there is none.
Result<Hello> parse_hello(Bytes private_data, std::size_t address_size);

}  // namespace weft::rds
