// Copying payloads. GCC 12 turns std::ranges::copy from constant bytes into a loop of single bytes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

namespace weft {

/// Gives the end of the copy. The two may overlap if `to` comes first.
inline std::byte* copy_payload(std::span<const std::byte> from, std::byte* to) {
  return std::copy_n(from.data(), from.size(), to);
}

}  // namespace weft
