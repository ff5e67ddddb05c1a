// Big-endian bit fields in byte buffers. Callers check the buffer's length first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "weft/plumbing/byte_order.hpp"

namespace weft::wire {

template <std::size_t bit_offset, std::size_t width>
struct Field {
  using Value = std::conditional_t<
      width <= 8, std::uint8_t,
      std::conditional_t<width <= 16, std::uint16_t,
                         std::conditional_t<width <= 32, std::uint32_t, std::uint64_t>>>;

  static constexpr Value get(const std::byte* header) { return (load(header) >> shift) & mask; }

  static constexpr void set(std::byte* header, std::uint64_t value) {
    Word::store(header + first, (load(header) & ~(mask << shift)) | (value & mask) << shift);
  }

 private:
  static constexpr std::size_t first = bit_offset / 8;
  static constexpr std::size_t bytes = (bit_offset % 8 + width + 7) / 8;
  static constexpr std::size_t shift = 8 * bytes - bit_offset % 8 - width;
  static constexpr std::uint64_t mask = ~std::uint64_t{0} >> (64 - width);
  using Word = plumbing::Word<bytes>;

  static constexpr std::uint64_t load(const std::byte* header) {
    return Word::load(header + first);
  }
};

/// A field at a byte offset, `skip` bits into that byte.
template <std::size_t byte_offset, std::size_t width, std::size_t skip = 0>
using FieldAt = Field<8 * byte_offset + skip, width>;

// A header is laid out by one function template, which is given one of these two.

struct FieldWriter {
  std::byte* at;

  template <std::size_t offset, std::size_t width, std::size_t skip = 0>
  void field(std::uint64_t value) const {
    FieldAt<offset, width, skip>::set(at, value);
  }
  template <std::size_t offset, std::size_t width, std::size_t skip = 0>
  void constant(std::uint64_t value) const {
    field<offset, width, skip>(value);
  }
  void bytes(std::size_t offset, const void* value, std::size_t size) const {
    std::memcpy(at + offset, value, size);
  }
};

struct FieldReader {
  const std::byte* at;

  template <std::size_t offset, std::size_t width, std::size_t skip = 0, class T>
  void field(T& value) const {
    value = FieldAt<offset, width, skip>::get(at);
  }
  template <std::size_t offset, std::size_t width, std::size_t skip = 0>
  void constant(std::uint64_t /*value*/) const {}
  void bytes(std::size_t offset, void* value, std::size_t size) const {
    std::memcpy(value, at + offset, size);
  }
};

}  // namespace weft::wire
