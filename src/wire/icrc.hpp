// RoCE v2's invariant CRC, which covers the IP and UDP headers as well as the packet.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "wire/run.hpp"

namespace weft::wire {

/// The fields of the IP and UDP headers that differ between packets.
struct Envelope {
  IpAddress source;
  IpAddress destination;
  std::uint16_t source_port;
  std::uint16_t identification = 0;  // IPv4 only; the DF flag is taken as set
  // Routers change these, so the ICRC leaves them out. Zero where they are not known.
  std::uint8_t traffic_class = 0;
  std::uint8_t hop_limit = 0;
};

/// Fills in the last four bytes of `packet`, which has whole words and at least a BTH before them.
void seal(const Envelope& envelope, std::span<std::byte> packet);
/// The same in one pass with the copy of its payload, which is all that lies between BTH and ICRC.
void fill_and_seal(const Envelope& envelope, std::span<std::byte> packet, const std::byte* payload);

/// A UDP socket does not show the IPv4 identification. A CRC is linear, so the checker solves for
/// the one that would make the ICRC right, and rejects the packet if there is none. That leaves
/// 16 of the check's 32 bits. IPv6 has no such field, and is checked in full.
class IcrcChecker {
 public:
  /// The envelope's identification is a guess, which saves a little time when it is right.
  bool accepts(const Envelope& envelope, std::span<const std::byte> packet);

 private:
  /// The factor that undoes what `distance` further bytes do to a difference in the register.
  struct Rewind {
    std::size_t distance = 0;
    std::uint32_t factor = 0;
  };
  std::array<Rewind, 16> rewinds_;
};

}  // namespace weft::wire
