// One iWARP connection in a capture: the bytes are real, and the TCP around them is made up.
#pragma once

#include "debug/capture.hpp"
#include "link/tcp/transcript.hpp"

namespace weft::debug {

/// Each segment holds one frame. If both ends have the same file, the responder records the two
/// MPA frames and each end then what it reads, so that nothing comes before what it answers.
class Transcript final : public link::tcp::Transcript {
 public:
  Transcript(Capture& capture, const SocketAddress& local, const SocketAddress& remote);
  ~Transcript() override { capture_.unmark(own_key_); }

  /// Also records TCP's handshake.
  void add_request(Way way, std::span<const std::byte> frame) override;
  void add_reply(Way way, std::span<const std::byte> frame) override;
  bool records_data(Way way) const override {
    return way == Way::in || !capture_.is_marked(peer_key_);
  }
  void add_bytes(Way way, std::span<const iovec> pieces, std::size_t count, bool ours) override;
  void add_end(Way way, bool reset) override;

 private:
  struct Direction {
    SocketAddress source;
    std::uint32_t next = 0;
    std::uint32_t recorded = 0;  // the most that a segment may acknowledge
    std::vector<std::byte> partial;
  };

  Direction& direction(Way way) { return directions_[static_cast<std::size_t>(way)]; }
  /// `ours` is false for a segment that the other end records.
  void add_segment(Way way, std::uint8_t flags, std::span<const std::byte> payload, bool ours);

  Capture& capture_;
  std::uint64_t own_key_;
  std::uint64_t peer_key_;
  std::array<Direction, 2> directions_;
  bool was_reset_ = false;
};

}  // namespace weft::debug
