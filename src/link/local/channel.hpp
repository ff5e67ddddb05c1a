// A channel carries frames from the queue pairs of one block of numbers to those of another. The
// sender makes it, and passes it over its line. Every word here may hold anything that the other
// side likes.
#pragma once

#include "base/ring.hpp"
#include "link/host.hpp"
#include "link/local/bulk_way.hpp"

namespace weft::link::local {

struct Ends {
  wire::Block from;
  wire::Block to;

  Ends reversed() const { return {to, from}; }
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy misreads the generated comparison.
  friend auto operator<=>(const Ends&, const Ends&) = default;
};

struct Channel {
  // Written by the receiver.
  alignas(128) transport::ReaderSigns signs;
  /// Its place on the receiver's board, plus one.
  std::atomic<std::uint32_t> flag;
  /// The receiver has a channel for its answers, though the sender may not have opened it yet.
  std::atomic<std::uint32_t> answers;
  /// For long payloads.
  std::atomic<Way> quicker_way;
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

}  // namespace weft::link::local
