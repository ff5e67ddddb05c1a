// Big-endian bit fields in byte buffers. Callers check the buffer's length first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace weft::wire {

template <std::size_t bit_offset, std::size_t width>
struct Field {
  using Value = std::conditional_t<
      width <= 8, std::uint8_t,
      std::conditional_t<width <= 16, std::uint16_t,
                         std::conditional_t<width <= 32, std::uint32_t, std::uint64_t>>>;

  static constexpr Value get(const std::byte* header) { return (load(header) >> shift) & mask; }

  static constexpr void set(std::byte* header, std::uint64_t value) {
    const std::uint64_t word = (load(header) & ~(mask << shift)) | (value & mask) << shift;
#pragma GCC unroll 8
    for (std::size_t index = 0; index < bytes; ++index) {
      header[first + index] = static_cast<std::byte>(word >> 8 * (bytes - 1 - index));
    }
  }

 private:
  static constexpr std::size_t first = bit_offset / 8;
  static constexpr std::size_t bytes = (bit_offset % 8 + width + 7) / 8;
  static constexpr std::size_t shift = 8 * bytes - bit_offset % 8 - width;
  static constexpr std::uint64_t mask = ~std::uint64_t{0} >> (64 - width);
  static_assert(bytes <= 8);

  static constexpr std::uint64_t load(const std::byte* header) {
    std::uint64_t word = 0;
#pragma GCC unroll 8
    for (std::size_t index = 0; index < bytes; ++index) {
      word = word << 8 | static_cast<std::uint8_t>(header[first + index]);
    }
    return word;
  }
};

/// A field at a byte offset, `skip` bits into that byte.
template <std::size_t byte_offset, std::size_t width, std::size_t skip = 0>
using FieldAt = Field<8 * byte_offset + skip, width>;

}  // namespace weft::wire
