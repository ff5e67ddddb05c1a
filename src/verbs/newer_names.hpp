// What programs may pass although the headers that Weft is built with are too old to name it.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

namespace weft::verbs {

// Since rdma-core 44:
inline constexpr auto wr_atomic_write = static_cast<ibv_wr_opcode>(15);
inline constexpr auto wc_atomic_write = static_cast<ibv_wc_opcode>(9);
inline constexpr std::uint64_t with_atomic_write = 1U << 12;

/// Of the opcodes of work requests that Weft knows.
inline constexpr std::uint32_t opcode_count = 16;

}  // namespace weft::verbs
