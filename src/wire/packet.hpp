// One InfiniBand transport packet, from its BTH to its ICRC: the payload of a RoCE v2 datagram.
#pragma once

#include <cstddef>
#include <span>

#include "base/result.hpp"
#include "wire/field.hpp"
#include "wire/run.hpp"

namespace weft::wire {

inline constexpr std::uint16_t roce_port = 4791;
inline constexpr std::size_t bth_size = 12;
inline constexpr std::size_t icrc_size = 4;
inline constexpr std::size_t ack_size = bth_size + 4 + icrc_size;

struct Packet {
  Run run;  // its mtu is the largest there is, since a packet does not say
  const std::byte* payload;
};

enum class PacketError { truncated, unknown_version, wrong_pkey, unknown_opcode, bad_length };

/// Does not look at the ICRC, which must be there.
Result<Packet, PacketError> parse_packet(std::span<const std::byte> bytes);

/// How a run of one packet lies on the wire.
class PacketLayout {
 public:
  explicit PacketLayout(const Run& packet);

  std::size_t payload_offset() const { return headers_; }
  /// With the padding and the ICRC.
  std::size_t size() const { return size_; }
  /// Writes the headers and the padding, and leaves the payload and the ICRC to the caller.
  void write(std::byte* into, const Run& packet) const;

 private:
  std::uint8_t opcode_;
  std::uint8_t extensions_;
  std::size_t headers_;
  std::size_t size_;
};

/// The QP number in a base transport header, of which nothing else is checked.
inline Qpn destination_of(const std::byte* header) { return {FieldAt<5, 24>::get(header)}; }

/// From the opcode in a base transport header alone.
inline bool is_reliable_ack(const std::byte* header) {
  return *header == std::byte{0x11} || *header == std::byte{0xB1};
}
inline bool is_response(const std::byte* header) {
  const auto operation = std::to_integer<int>(*header) & 0x1F;
  return operation >= 0x0D && operation <= 0x12;
}

}  // namespace weft::wire
