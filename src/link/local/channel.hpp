// A channel carries frames one way between two processes. The sender makes it, connects to the
// receiver's slot and passes it over. That socket then serves as the doorbell, and as the sign
// that the other side lives. Every word here may hold anything that the other side likes.
#pragma once

#include <atomic>

#include "base/ring.hpp"
#include "link/host.hpp"

namespace weft::link::local {

struct Channel {
  // Written by the receiver; the sender only turns `attention` to alerted when it rings.
  alignas(128) std::atomic<Attention> attention;
  /// The progress thread took the last requests, so the program is not to be relied on.
  std::atomic<std::uint32_t> unattended;
  /// The last request that got no answer: its QP number, and the Drop above that.
  alignas(128) std::atomic<std::uint32_t> last_drop;

  // Written by the sender; the receiver only clears `wants_room` when it rings back.
  alignas(128) std::atomic<std::uint32_t> wants_room;
  /// Responders that wait for room take turns in order. These count those that have joined the
  /// line, and those that have since sent something.
  std::atomic<std::uint32_t> responders_enlisted;
  std::atomic<std::uint32_t> responders_served;

  Ring requests;
  Ring responses;
};

/// What goes over a channel's socket.
struct Message {
  /// Goes up whenever a layout or a meaning in this folder changes.
  static constexpr std::uint32_t current_version = 3;

  enum Kind : std::uint32_t {
    doorbell,
    hello,  // with the channel's memfd, in several parts under a low RLIMIT_FSIZE
    grant,  // with the direct page's memfd
    share,  // with the memfd of the shared pages that have place `slot` and serial `canary`
  };

  std::uint32_t version = current_version;
  std::uint32_t kind = doorbell;
  std::uint32_t slot = 0;
  std::int32_t pid = 0;      // as the sender sees it
  std::uint64_t canary = 0;  // see DirectAccess
};

}  // namespace weft::link::local
