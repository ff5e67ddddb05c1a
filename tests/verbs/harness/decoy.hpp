// The program that a peer becomes by exec. It keeps the peer's PID and maps memory where the peer
// had a region, so an adapter that finds memory by PID would write into it.
#pragma once

#include <sys/mman.h>

#include <csignal>

#include "harness/buffer.hpp"

namespace suite {

constexpr const char* decoy_flag = "--decoy";

/// Maps the same range in any process. The address is free with and without sanitizers.
inline Buffer map_decoy_range() {
  constexpr std::size_t size = 1 * mib;
  void* const start = mmap(reinterpret_cast<void*>(0x4000'0000), size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  return {.data = static_cast<std::uint8_t*>(start), .size = size};
}

/// Stops itself once the range is mapped. When continued, succeeds if nobody wrote there.
inline int decoy_main() {
  const Buffer range = map_decoy_range();
  std::raise(SIGSTOP);
  return range.is_blank() ? 0 : 1;
}

}  // namespace suite
