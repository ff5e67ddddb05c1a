// The program that a peer becomes by exec. It keeps the peer's PID and maps memory where the peer
// had a region, so an adapter that finds memory by PID would write into it.
#pragma once

#include <csignal>

#include "harness/buffer.hpp"

namespace suite {

constexpr const char* decoy_flag = "--decoy";

/// Stops itself once the range is mapped. When continued, succeeds if nobody wrote there.
inline int decoy_main() {
  const Buffer range = map_fixed_range();
  std::raise(SIGSTOP);
  return range.is_blank() ? 0 : 1;
}

}  // namespace suite
