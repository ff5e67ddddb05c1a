// A range of addresses.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>

namespace weft::pin {

struct Span {
  std::uintptr_t start = 0;
  std::uintptr_t end = 0;

  static Span of(const void* first, std::size_t length) {
    const auto start = reinterpret_cast<std::uintptr_t>(first);
    return {start, start + length};
  }
  void* data() const { return reinterpret_cast<void*>(start); }
  std::size_t length() const { return end - start; }
  /// So is one that wraps round.
  bool empty() const { return end <= start; }
  bool overlaps(Span other) const { return start < other.end && other.start < end; }
  bool contains(Span other) const { return start <= other.start && other.end <= end; }
  Span within(Span other) const { return {std::max(start, other.start), std::min(end, other.end)}; }
  Span moved_to(std::uintptr_t address) const { return {address, address + length()}; }
};

inline std::uintptr_t page_below(std::uintptr_t address) { return address & -getpagesize(); }
inline std::uintptr_t page_above(std::uintptr_t address) {
  return page_below(address + getpagesize() - 1);
}
/// Every page that the span touches.
inline Span pages_of(Span span) { return {page_below(span.start), page_above(span.end)}; }

}  // namespace weft::pin
