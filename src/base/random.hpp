#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace weft {

/// Unpredictable numbers from the kernel, fetched in blocks.
class Random {
 public:
  std::uint32_t next();
  std::uint64_t next64() { return (std::uint64_t{next()} << 32) | next(); }

 private:
  std::array<std::uint32_t, 64> block_{};
  std::size_t left_ = 0;
};

}  // namespace weft
