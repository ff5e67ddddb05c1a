#pragma once

#include <cstddef>

namespace weft {

/// Starts to load the first `size` bytes at `start`, which need not be there at all.
inline void prefetch(const void* start, std::size_t size) {
  constexpr std::size_t line = 64;
  for (std::size_t offset = 0; offset < size; offset += line)
    __builtin_prefetch(static_cast<const std::byte*>(start) + offset);
}

}  // namespace weft
