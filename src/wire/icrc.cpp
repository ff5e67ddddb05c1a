#include "wire/icrc.hpp"

#include <endian.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>

#include "wire/crc32.hpp"
#include "wire/field.hpp"
#include "wire/grh.hpp"
#include "wire/packet.hpp"

namespace weft::wire {
namespace {

// The ICRC covers eight bytes of ones in place of an LRH, the IP and UDP headers, and the packet.
// What routers may change counts as ones too. The first four bytes cancel the CRC's initial value.
constexpr std::size_t bth_at = sizeof(crc32::Head) - bth_size;
constexpr std::size_t udp_at = bth_at - udp_header_size;
constexpr std::size_t identification_offset = 4;

constexpr crc32::Head head_with(std::size_t ip_size, std::initializer_list<std::uint8_t> fixed) {
  crc32::Head head{};
  std::byte* const ip = &head[udp_at - ip_size];
  std::fill(ip - 4, &head[bth_at], std::byte{0xFF});
  std::ranges::transform(fixed, ip, [](std::uint8_t value) { return std::byte{value}; });
  head[udp_at + 2] = std::byte{roce_port >> 8};
  head[udp_at + 3] = std::byte{roce_port & 0xFF};
  return head;
}
constexpr std::uint8_t dont_fragment = 0x40;
constexpr crc32::Head ipv4_head =
    head_with(ipv4_header_size, {0x45, 0xFF, 0, 0, 0, 0, dont_fragment, 0, 0xFF, IPPROTO_UDP});
constexpr crc32::Head ipv6_head =
    head_with(ipv6_header_size, {0x6F, 0xFF, 0xFF, 0xFF, 0, 0, IPPROTO_UDP});

[[gnu::always_inline]] inline crc32::Head head_of(const Envelope& envelope,
                                                  std::span<const std::byte> packet) {
  const bool v4 = envelope.destination.is_v4();
  const std::size_t udp_length = udp_header_size + packet.size();
  crc32::Head head = v4 ? ipv4_head : ipv6_head;
  std::byte* const udp = &head[udp_at];
  if (v4) {
    FieldAt<2, 16>::set(udp - ipv4_header_size, ipv4_header_size + udp_length);
    FieldAt<identification_offset, 16>::set(udp - ipv4_header_size, envelope.identification);
    std::memcpy(udp - 8, envelope.source.v4_bytes(), 4);
    std::memcpy(udp - 4, envelope.destination.v4_bytes(), 4);
  } else {
    FieldAt<4, 16>::set(udp - ipv6_header_size, udp_length);
    std::memcpy(udp - 32, envelope.source.bytes.data(), 16);
    std::memcpy(udp - 16, envelope.destination.bytes.data(), 16);
  }
  FieldAt<0, 16>::set(udp, envelope.source_port);
  FieldAt<4, 16>::set(udp, udp_length);
  std::memcpy(&head[bth_at], packet.data(), bth_size);
  head[bth_at + 4] = std::byte{0xFF};
  return head;
}

std::uint32_t icrc_of(const Envelope& envelope, std::span<const std::byte> packet) {
  return crc32::of(head_of(envelope, packet),
                   packet.subspan(bth_size, packet.size() - bth_size - icrc_size));
}

void store_icrc(std::span<std::byte> packet, std::uint32_t icrc) {
  const std::uint32_t stored = htole32(icrc);
  std::memcpy(packet.last(icrc_size).data(), &stored, icrc_size);
}

}  // namespace

void seal(const Envelope& envelope, std::span<std::byte> packet) {
  store_icrc(packet, icrc_of(envelope, packet));
}

void fill_and_seal(const Envelope& envelope, std::span<std::byte> packet,
                   const std::byte* payload) {
  store_icrc(packet,
             crc32::of_copy(head_of(envelope, packet),
                            {payload, packet.size() - bth_size - icrc_size}, &packet[bth_size]));
}

bool IcrcChecker::accepts(const Envelope& envelope, std::span<const std::byte> packet) {
  if (packet.size() < bth_size + icrc_size || packet.size() % 4 != 0) return false;
  std::uint32_t stored = 0;
  std::memcpy(&stored, packet.last(icrc_size).data(), icrc_size);
  const std::uint32_t difference = le32toh(stored) ^ icrc_of(envelope, packet);
  if (difference == 0) return true;
  if (!envelope.destination.is_v4()) return false;

  const std::size_t distance =
      ipv4_header_size - identification_offset + udp_header_size + packet.size() - icrc_size;
  Rewind& rewind = rewinds_[distance / 4 % rewinds_.size()];
  if (rewind.distance != distance)
    rewind = {distance, crc32::x_to_the(-8 * static_cast<std::int32_t>(distance))};
  return crc32::multiply(difference, rewind.factor) >> 16 == 0;
}

}  // namespace weft::wire
