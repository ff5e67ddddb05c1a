// The connection manager's timeouts, as codes for wire::timeout_for. They are Linux's defaults.
#pragma once

#include <cstdint>

namespace weft::cm::timing {

inline constexpr std::uint8_t response_timeout = 20;  // 4.3 s
inline constexpr std::uint8_t retries = 15;
inline constexpr std::uint8_t receipt_timeout = 24;  // 69 s
inline constexpr std::uint8_t time_wait = 18;        // 1.1 s
inline constexpr std::uint8_t ack_timeout = 17;      // 0.54 s

}  // namespace weft::cm::timing
