// Reads datagrams in batches, and splits those that the kernel has merged.
#pragma once

#include <sys/socket.h>

#include <optional>

#include "base/mapping.hpp"
#include "base/pinned.hpp"
#include "wire/icrc.hpp"

namespace weft::link::udp {

class Receiver : Pinned {
 public:
  struct Arrival {
    wire::Envelope envelope;
    std::span<const std::byte> packet;  // valid until the next read()
    /// An ACK that came in one datagram with a request, behind it. It is given out first.
    bool paired = false;
  };

  /// At most `most_datagrams` for each read.
  explicit Receiver(unsigned most_datagrams)
      : most_(std::min(most_datagrams, slots)), buffers_(most_ * datagram_room) {}

  /// Call only when empty(). False if the socket had nothing.
  bool read(const Descriptor& socket, int flags = 0);
  bool empty() const { return cursor_.rest.empty(); }
  /// Must not be empty().
  Arrival next();
  /// Shows `visit` what next() is going to give.
  template <class Visit>
  void look_ahead(Visit visit) {
    const Cursor start = cursor_;
    while (!empty()) visit(next());
    cursor_ = start;
  }

 private:
  static constexpr unsigned slots = 8;
  static constexpr std::size_t datagram_room = 65536;

  struct Slot {
    sockaddr_in6 source;
    iovec data;
    alignas(cmsghdr) std::array<std::byte, 128> control;
  };

  void open_next_datagram();

  unsigned most_;
  LazyArray<std::byte> buffers_;
  std::array<Slot, slots> slots_{};
  std::array<mmsghdr, slots> messages_{};
  unsigned count_ = 0;
  struct Cursor {
    unsigned opened = 0;
    // Of the datagram that is being split:
    std::span<const std::byte> rest;
    std::size_t segment_size = 0;
    wire::Envelope envelope{};
    bool is_pair = false;
  } cursor_;
};

}  // namespace weft::link::udp
