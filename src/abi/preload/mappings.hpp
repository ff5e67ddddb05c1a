// Mappings of some kind that the program has made. Nothing here takes a lock.
#pragma once

#include <array>
#include <atomic>

#include "pin/span.hpp"

namespace weft::preload {

/// It may go on listing what is partly or long gone, but it never forgets a mapping that stands.
class Mappings {
 public:
  void add(pin::Span pages);
  /// Drops the mappings that lie wholly in `pages`.
  void forget(pin::Span pages);
  bool overlaps(pin::Span span) const;
  /// Empty unless one is listed that starts there.
  pin::Span starting_at(std::uintptr_t address) const;

 private:
  struct Entry {
    std::atomic<std::uintptr_t> end;  // 0 while it is free
    std::atomic<std::uintptr_t> start;

    pin::Span span() const { return {start.load(), end.load()}; }
  };

  std::array<Entry, 4096> entries_{};
  std::atomic<std::size_t> used_{0};
  // What did not fit lies between these. The start is inverted, so that both only ever grow.
  std::atomic<std::uintptr_t> rest_start_inverted_{0};
  std::atomic<std::uintptr_t> rest_end_{0};
};

/// Those of files that could be cut short.
extern constinit Mappings files;
/// System V's, whose length `shmdt` is not told.
extern constinit Mappings segments;

}  // namespace weft::preload
