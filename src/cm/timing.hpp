// The connection manager's timeouts.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace weft::cm::timing {

// InfiniBand's, as codes for wire::timeout_for. They are Linux's defaults.
inline constexpr std::uint8_t response_timeout = 20;  // 4.3 s
inline constexpr std::uint8_t retries = 15;
inline constexpr std::uint8_t receipt_timeout = 24;  // 69 s
inline constexpr std::uint8_t time_wait = 18;        // 1.1 s
inline constexpr std::uint8_t ack_timeout = 17;      // 0.54 s

/// Two repeats of a message fit into it, so that chance losses get no explanation.
inline constexpr std::chrono::seconds unexplained_wait{10};

/// How long a verb waits for ARP. Linux waits 1 s, and so just misses the answer when the first
/// question, which it repeats after 1 s, is lost.
inline constexpr std::chrono::milliseconds neighbour_patience{1100};

/// Between two looks at the neighbour table. Start with zero.
constexpr std::chrono::nanoseconds next_neighbour_pause(std::chrono::nanoseconds pause) {
  using namespace std::chrono_literals;
  return std::clamp<std::chrono::nanoseconds>(2 * pause, 100us, 100ms);
}

inline constexpr std::chrono::milliseconds longest_listener_pause{128};

/// On hardware a connect takes milliseconds to set up, and programs such as perftest count on
/// their server listening by then. So a request that finds no listener is repeated after pauses
/// that double. This gives the next `pause`, which starts at zero, or false after the last.
constexpr bool lengthen_listener_pause(std::chrono::nanoseconds& pause) {
  using namespace std::chrono_literals;
  if (pause >= longest_listener_pause) return false;
  pause = pause < 1ms ? 1ms : 2 * pause;
  return true;
}

/// On hardware a disconnect passes through firmware and two kernels, so a program has read the last
/// message long before. DISCONNECTED therefore waits in steps while that is still unpolled.
inline constexpr std::chrono::milliseconds disconnect_pause{1};
inline constexpr int disconnect_pauses = 10;

/// iWARP: from rdma_connect to the reply, and from rdma_accept to the initiator's opening message.
inline constexpr std::chrono::seconds mpa_patience{30};
/// Without peer-to-peer start-up a responder may not send first (RFC 5044). Linux's siw counts on
/// it doing so all the same, yet fails on bytes that come right behind the reply.
inline constexpr std::chrono::seconds wait_for_first_frame{1};

}  // namespace weft::cm::timing
