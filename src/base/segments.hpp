// Pieces of the program's memory that have passed their key checks, and copies to and from them.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace weft {

enum class Backing : std::uint8_t {
  mapped,     // checked at registration
  on_demand,  // may be unmapped at any moment, so the kernel does the copy
  null,       // reads as zeros and swallows writes
};

struct Segment {
  std::byte* data;
  std::uint32_t length;
  std::uint32_t key;
  Backing backing;
};

/// A scatter or gather list with no empty segment.
class Segments {
 public:
  static constexpr std::size_t capacity = 32;

  // Not defaulted: value-initialisation would clear the array on every post.
  Segments() {}
  explicit Segments(const Segment& only) { add(only); }

  void add(const Segment& segment) {
    if (segment.length != 0) items_[count_++] = segment;
  }
  std::size_t size() const { return count_; }
  const Segment& front() const { return items_[0]; }
  const Segment* begin() const { return items_.data(); }
  const Segment* end() const { return items_.data() + count_; }

 private:
  std::size_t count_ = 0;
  std::array<Segment, capacity> items_;
};

/// A segment over Weft's own memory, to be read only.
inline Segment plain_segment(const void* data, std::size_t length) {
  return {static_cast<std::byte*>(const_cast<void*>(data)), static_cast<std::uint32_t>(length), 0,
          Backing::mapped};
}

/// Copies through the kernel; false if either side is unmapped or protected.
bool guarded_copy(std::byte* to, const std::byte* from, std::size_t length);

/// memcpy, with the sizes of small messages done in line.
inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t length) {
  if (length >= 8 && length <= 16) {
    std::memcpy(to, from, 8);
    std::memcpy(to + length - 8, from + length - 8, 8);
  } else {
    std::memcpy(to, from, length);
  }
}

/// Copies the first `length` bytes of `from`. False on an on-demand page that is not there.
inline bool gather(std::byte* to, const Segments& from, std::uint32_t length) {
  for (const Segment* segment = from.begin(); length > 0; ++segment) {
    const std::uint32_t count = std::min(segment->length, length);
    if (segment->backing == Backing::mapped) [[likely]] {
      copy_bytes(to, segment->data, count);
    } else if (segment->backing == Backing::null) {
      std::memset(to, 0, count);
    } else if (!guarded_copy(to, segment->data, count)) {
      return false;
    }
    to += count;
    length -= count;
  }
  return true;
}

/// Whether one store instruction writes the range, so that its bytes land together.
inline bool is_one_word(std::uintptr_t address, std::size_t length) {
  return (length == 1 || length == 4 || length == 8) && address % length == 0;
}

/// Fills `to`. Programs spin on the last byte of a message, so that byte lands last.
[[gnu::noinline]] bool fill_unusual(const Segment& to, const std::byte* from);
inline bool fill(const Segment& to, const std::byte* from) {
  if (to.backing != Backing::mapped) [[unlikely]] {
    return fill_unusual(to, from);
  }
  // The last store is a whole word where it can be, for programs that spin on a counter.
  constexpr std::size_t word = sizeof(std::uint64_t);
  if (to.length >= word && reinterpret_cast<std::uintptr_t>(to.data + to.length) % word == 0) {
    const std::size_t body = to.length - word;
    if (body != 0) copy_bytes(to.data, from, body);
    std::uint64_t tail = 0;
    std::memcpy(&tail, from + body, word);
    std::atomic_ref(*reinterpret_cast<std::uint64_t*>(to.data + body))
        .store(tail, std::memory_order_release);
  } else {
    const std::size_t body = to.length - 1;
    copy_bytes(to.data, from, body);
    std::atomic_ref(to.data[body]).store(from[body], std::memory_order_release);
  }
  return true;
}

}  // namespace weft
