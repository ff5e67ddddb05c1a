// Ethernet's CRC-32, in the form that RoCE's ICRC needs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace weft::wire::crc32 {

// Polynomials modulo the CRC's, with x^0 in the highest bit.
inline constexpr std::uint32_t polynomial = 0xEDB8'8320;
inline constexpr std::uint32_t one = 1U << 31;

constexpr std::uint32_t multiply(std::uint32_t a, std::uint32_t b) {
  std::uint32_t product = 0;
  for (; a != 0; a <<= 1) {
    product ^= b & -(a >> 31);
    b = (b >> 1) ^ (polynomial & -(b & 1));
  }
  return product;
}

constexpr std::uint32_t x_to_the(std::int32_t power) {
  std::uint32_t result = one;
  std::uint32_t square = power < 0 ? polynomial << 1 | 1 : one >> 1;
  for (std::uint32_t bits = power < 0 ? -power : power; bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) result = multiply(result, square);
    square = multiply(square, square);
  }
  return result;
}
static_assert(multiply(x_to_the(9), x_to_the(-9)) == one);

/// What comes before a packet's own bytes. The register starts at zero, so a shorter head is padded
/// with zeros in front, and has its first four bytes inverted.
using Head = std::array<std::byte, 64>;

/// `body` has a multiple of four bytes.
std::uint32_t of(const Head& head, std::span<const std::byte> body);
/// Gives the CRC of a copy that it makes on the way. It reads `body` once, upwards, and splits no
/// aligned word, so its owner may be changing it.
std::uint32_t of_copy(const Head& head, std::span<const std::byte> body, std::byte* copy);
/// As of(), on any processor.
std::uint32_t portably_of(const Head& head, std::span<const std::byte> body);

}  // namespace weft::wire::crc32
