// Keeps a word whole where a message arrives in parts that cut through it.
#pragma once

#include "transport/payload.hpp"
#include "verbs/keys.hpp"

namespace weft::transport {

/// The first bytes of such a word wait here for the rest.
class Seam {
 public:
  explicit Seam(const verbs::KeyTable& keys) : keys_(keys) {}

  /// As Payload::place. With `more`, the message goes on in a later call.
  Placed place(Payload payload, const Segments& into, bool more) {
    if (held_.length == 0 && !more) [[likely]] {
      return payload.place(into);
    }
    return place_with_care(payload, into, more);
  }
  /// The message has ended, so what waits is placed as it is. False if its page is not there.
  bool close() { return held_.length == 0 || release(); }
  /// The message has been given up.
  void forget() { held_.length = 0; }

 private:
  [[gnu::noinline]] Placed place_with_care(Payload payload, const Segments& into, bool more);
  /// Takes the first `count` bytes of `payload`, which belong just behind those that wait.
  Placed hold(Payload payload, std::uint32_t count);
  [[gnu::noinline]] bool release();

  const verbs::KeyTable& keys_;
  Segment held_{};
  std::array<std::byte, word_size> bytes_{};
};

}  // namespace weft::transport
