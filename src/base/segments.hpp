// Pieces of the program's memory that have passed their key checks, and copies to and from them.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/ordered_copy.hpp"

namespace weft {

/// The way to memory that a plain copy might miss, or crash on. Ordinary memory has none.
class Backing {
 public:
  /// Whose system calls may be aimed at the addresses themselves.
  enum class Reach : std::uint8_t { nobody, this_process, peers };

  explicit constexpr Backing(Reach reach) : reach_(reach) {}
  Reach reach() const { return reach_; }

  // Both are false if a page is not there.
  virtual bool read(std::byte* to, const std::byte* address, std::size_t length) const = 0;
  virtual bool write(std::byte* address, const std::byte* from, std::size_t length) const = 0;
  /// Where the processor can change the aligned word at `address` now, if anywhere.
  virtual std::byte* locate_word(std::byte* /*address*/) const { return nullptr; }

 protected:
  ~Backing() = default;

 private:
  Reach reach_;
};

/// Reads as zeros and swallows writes.
extern const Backing* const no_memory;
// The kernel does the copies for these two, so that a missing page is an error and no signal.
/// It may be unmapped at any moment.
extern const Backing* const on_demand_memory;
/// It maps a file, which anyone may cut short.
extern const Backing* const file_memory;

inline bool peers_can_reach(const Backing* backing) {
  return backing == nullptr || backing->reach() == Backing::Reach::peers;
}

struct Segment {
  std::byte* data;
  std::uint32_t length;
  std::uint32_t key;
  const Backing* backing;

  Segment part(std::uint32_t offset, std::uint32_t count) const {
    return {data + offset, count, key, backing};
  }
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
          nullptr};
}

/// Copies through the kernel; false if either side is unmapped or protected.
bool guarded_copy(std::byte* to, const std::byte* from, std::size_t length);

/// False if a page is not there.
inline bool drain(std::byte* to, const Segment& from) {
  if (from.backing != nullptr) [[unlikely]] {
    return from.backing->read(to, from.data, from.length);
  }
  load_in_order(to, from.data, from.length);
  return true;
}

/// Copies the first `length` bytes of `from`. False if a page is not there.
inline bool gather(std::byte* to, const Segments& from, std::uint32_t length) {
  for (const Segment* segment = from.begin(); length > 0; ++segment) {
    const std::uint32_t count = std::min(segment->length, length);
    if (!drain(to, segment->part(0, count))) return false;
    to += count;
    length -= count;
  }
  return true;
}

/// Fills `to` in order, so that its last word lands last. False if a page is not there.
inline bool fill(const Segment& to, const std::byte* from) {
  if (to.backing != nullptr) [[unlikely]] {
    return to.backing->write(to.data, from, to.length);
  }
  store_in_order(to.data, from, to.length);
  return true;
}

}  // namespace weft
