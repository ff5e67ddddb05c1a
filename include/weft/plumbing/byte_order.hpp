// Numbers in byte buffers, at any alignment. Callers check the buffer's length first.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>

namespace weft::plumbing {

/// A number of `size` bytes.
template <std::size_t size, std::endian order = std::endian::big>
struct Word {
  static_assert(size <= sizeof(std::uint64_t));

  static constexpr std::uint64_t load(const std::byte* from) {
    std::uint64_t word = 0;
#pragma GCC unroll 8
    for (std::size_t rank = 0; rank < size; ++rank) {
      word = word << 8 | static_cast<std::uint8_t>(from[place(rank)]);
    }
    return word;
  }

  static constexpr void store(std::byte* to, std::uint64_t word) {
#pragma GCC unroll 8
    for (std::size_t rank = 0; rank < size; ++rank) {
      to[place(rank)] = static_cast<std::byte>(word >> 8 * (size - 1 - rank));
    }
  }

 private:
  /// Rank 0 is the most significant byte.
  static constexpr std::size_t place(std::size_t rank) {
    return order == std::endian::big ? rank : size - 1 - rank;
  }
};

template <std::unsigned_integral Number, std::endian order = std::endian::big>
constexpr Number load(std::span<const std::byte> bytes, std::size_t offset = 0) {
  return Word<sizeof(Number), order>::load(bytes.subspan(offset, sizeof(Number)).data());
}

/// The numbers one after another, big-endian.
template <std::unsigned_integral... Numbers>
constexpr auto pack(Numbers... numbers) {
  std::array<std::byte, (sizeof numbers + ...)> bytes{};
  std::byte* to = bytes.data();
  ((Word<sizeof numbers>::store(to, numbers), to += sizeof numbers), ...);
  return bytes;
}

/// A number at a fixed place of a wire format, which reaches as far as `end`.
template <std::unsigned_integral Number, std::size_t offset, std::endian order = std::endian::big>
struct Field {
  static constexpr std::size_t end = offset + sizeof(Number);

  static constexpr Number get(std::span<const std::byte> bytes) {
    return load<Number, order>(bytes, offset);
  }
  static constexpr void set(std::span<std::byte> bytes, Number value) {
    Word<sizeof value, order>::store(bytes.subspan(offset, sizeof value).data(), value);
  }
};

}  // namespace weft::plumbing
