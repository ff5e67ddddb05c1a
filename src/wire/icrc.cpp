#include "wire/icrc.hpp"

#include <endian.h>
#include <libdeflate.h>

#include <cstring>

#include "wire/field.hpp"
#include "wire/grh.hpp"
#include "wire/packet.hpp"

namespace weft::wire {
namespace {

constexpr std::size_t absent_lrh_size = 8;
constexpr std::size_t identification_offset = 4;

std::uint32_t icrc_of(const Envelope& envelope, std::span<const std::byte> packet) {
  // What routers may change counts as all ones. A short packet is checked in one piece.
  constexpr std::size_t short_packet = 64;
  std::array<std::byte, absent_lrh_size + ipv6_header_size + udp_header_size + short_packet> head;
  std::memset(head.data(), 0xFF, absent_lrh_size);
  const Route masked{.source = envelope.source,
                     .destination = envelope.destination,
                     .flow_label = 0xF'FFFF,
                     .traffic_class = 0xFF,
                     .hop_limit = 0xFF};
  std::byte* const ip = &head[absent_lrh_size];
  const std::size_t udp_length = udp_header_size + packet.size();
  std::byte* const udp = ip + write_ip_header(ip, masked, udp_length, envelope.identification);
  if (envelope.destination.is_v4()) FieldAt<10, 16>::set(ip, 0xFFFF);
  std::memset(udp, 0xFF, udp_header_size);
  FieldAt<0, 16>::set(udp, envelope.source_port);
  FieldAt<2, 16>::set(udp, roce_port);
  FieldAt<4, 16>::set(udp, udp_length);

  const std::size_t covered = packet.size() - icrc_size;
  const std::size_t copied = covered <= short_packet ? covered : bth_size;
  std::byte* const bth = udp + udp_header_size;
  std::memcpy(bth, packet.data(), copied);
  bth[4] = std::byte{0xFF};
  const std::uint32_t crc = libdeflate_crc32(0, head.data(), bth + copied - head.data());
  return copied == covered ? crc : libdeflate_crc32(crc, &packet[copied], covered - copied);
}

// Polynomials modulo CRC-32's, with x^0 in the highest bit.
constexpr std::uint32_t polynomial = 0xEDB8'8320;
constexpr std::uint32_t one = 1U << 31;
constexpr std::uint32_t inverse_of_x = polynomial << 1 | 1;

constexpr std::uint32_t multiply(std::uint32_t a, std::uint32_t b) {
  std::uint32_t product = 0;
  for (; a != 0; a <<= 1) {
    product ^= b & -(a >> 31);
    b = (b >> 1) ^ (polynomial & -(b & 1));
  }
  return product;
}
static_assert(multiply(one >> 1, inverse_of_x) == one);

/// The factor that undoes what `bytes` further bytes do to a difference in the CRC's register.
std::uint32_t rewind_by(std::size_t bytes) {
  std::uint32_t factor = one;
  std::uint32_t square = inverse_of_x;
  for (std::size_t bits = 8 * bytes; bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) factor = multiply(factor, square);
    square = multiply(square, square);
  }
  return factor;
}

}  // namespace

void seal(const Envelope& envelope, std::span<std::byte> packet) {
  const std::uint32_t stored = htole32(icrc_of(envelope, packet));
  std::memcpy(packet.last(icrc_size).data(), &stored, icrc_size);
}

bool IcrcChecker::accepts(const Envelope& envelope, std::span<const std::byte> packet) {
  if (packet.size() < bth_size + icrc_size) return false;
  std::uint32_t stored = 0;
  std::memcpy(&stored, packet.last(icrc_size).data(), icrc_size);
  const std::uint32_t difference = le32toh(stored) ^ icrc_of(envelope, packet);
  if (difference == 0) return true;
  if (!envelope.destination.is_v4()) return false;

  const std::size_t distance =
      ipv4_header_size - identification_offset + udp_header_size + packet.size() - icrc_size;
  Rewind& rewind = rewinds_[distance / 4 % rewinds_.size()];
  if (rewind.distance != distance) rewind = {distance, rewind_by(distance)};
  return multiply(difference, rewind.factor) >> 16 == 0;
}

}  // namespace weft::wire
