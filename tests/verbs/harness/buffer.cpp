#include "harness/buffer.hpp"

#include <sys/mman.h>

#include "harness/check.hpp"

namespace suite {
namespace {

using LooseWord [[gnu::aligned(1), gnu::may_alias]] = std::uint64_t;

/// Gives the eight bytes of a pattern that start at a multiple of eight.
struct Pattern {
  std::uint64_t salt;

  UNWATCHED std::uint64_t word(std::size_t at) const {
    if (salt == 0) return 0;
    const std::uint64_t mixed = (at / 8 + salt) * 0x9E37'79B9'7F4A'7C15;
    return (mixed ^ (mixed >> 32)) | 0x0101'0101'0101'0101;
  }

  std::uint8_t byte(std::size_t at) const {
    const std::uint64_t whole = word(at);
    return reinterpret_cast<const std::uint8_t*>(&whole)[at % 8];
  }
};

constexpr Pattern blank{0};
Pattern pattern_of(unsigned seed) { return {(seed + std::uint64_t{1}) * 0x1'0000'0123}; }

UNWATCHED void paint(const Buffer& buffer, Pattern pattern, std::size_t from) {
  for (std::size_t i = 0; i < buffer.size;) {
    if ((from + i) % 8 == 0 && buffer.size - i >= 8) {
      *reinterpret_cast<LooseWord*>(buffer.data + i) = pattern.word(from + i);
      i += 8;
    } else {
      buffer.data[i] = pattern.byte(from + i);
      i += 1;
    }
  }
}

UNWATCHED bool matches(const Buffer& buffer, Pattern pattern, std::size_t from) {
  for (std::size_t i = 0; i < buffer.size;) {
    if ((from + i) % 8 == 0 && buffer.size - i >= 8) {
      if (*reinterpret_cast<LooseWord*>(buffer.data + i) != pattern.word(from + i)) return false;
      i += 8;
    } else {
      if (buffer.data[i] != pattern.byte(from + i)) return false;
      i += 1;
    }
  }
  return true;
}

UNWATCHED void copy_out(const volatile std::uint8_t* from, std::size_t size, std::uint8_t* to) {
  for (std::size_t i = 0; i < size; ++i) to[i] = from[i];
}

}  // namespace

Buffer Buffer::slice(std::size_t offset, std::size_t length) const {
  Buffer part = at(address() + offset);
  part.size = length;
  return part;
}

Buffer Buffer::at(std::uint64_t iova) const {
  return {reinterpret_cast<std::uint8_t*>(iova), size, mr, lkey, rkey};
}

const Buffer& Buffer::fill(unsigned seed, std::size_t from) const {
  paint(*this, pattern_of(seed), from);
  return *this;
}

bool Buffer::holds(unsigned seed, std::size_t from) const {
  return matches(*this, pattern_of(seed), from);
}

void Buffer::clear() const { paint(*this, blank, 0); }

bool Buffer::is_blank() const { return matches(*this, blank, 0); }

UNWATCHED std::uint64_t Buffer::word() const {
  return *reinterpret_cast<const volatile std::uint64_t*>(data);
}

UNWATCHED void Buffer::set_word(std::uint64_t value) const {
  *reinterpret_cast<volatile std::uint64_t*>(data) = value;
}

std::vector<std::uint8_t> Buffer::bytes() const {
  std::vector<std::uint8_t> copy(size);
  copy_out(data, size, copy.data());
  return copy;
}

UNWATCHED std::uint64_t Buffer::digest() const {
  std::uint64_t sum = size;
  for (std::size_t i = 0; i < size;) {
    const bool whole = size - i >= 8;
    sum =
        (sum ^ (whole ? *reinterpret_cast<LooseWord*>(data + i) : data[i])) * 0x9E37'79B9'7F4A'7C15;
    sum ^= sum >> 32;
    i += whole ? 8 : 1;
  }
  return sum;
}

Buffer map_fixed_range() {
  void* const start = mmap(reinterpret_cast<void*>(0x4000'0000), mib, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  if (start == MAP_FAILED) fail("The fixed range is taken");
  return {.data = static_cast<std::uint8_t*>(start), .size = mib};
}

}  // namespace suite
