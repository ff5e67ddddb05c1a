// Frames on their way into one write.
#pragma once

#include <sys/uio.h>

#include <span>
#include <vector>

#include "base/segments.hpp"
#include "transport/iwarp/stream.hpp"
#include "wire/ddp.hpp"

namespace weft::transport::iwarp {

/// Headers and small payloads are copied side by side. Large payloads stay where they are, so a
/// batch is good only while the engine's lock is held.
class Batch {
 public:
  static constexpr std::size_t most_frames = 512;
  /// No frame is added beyond this, so that a batch fits a stream that has room.
  static constexpr std::size_t most_bytes = Stream::room - wire::largest_frame;

  enum class Source {
    steady,    // the program must leave it alone until the request completes
    changing,  // the kernel's copy would tear its words, and a CRC could be stale
  };

  // Not defaulted: value-initialisation would make the arrays resident.
  Batch() {}
  void start(bool crc);

  /// Whether one more frame, of any size, fits.
  bool has_room() const {
    return frames_ < most_frames && size_ < most_bytes &&
           staged_ + wire::largest_frame <= staging_.size() &&
           pieces_used_ + Segments::capacity + 2 <= pieces_.size();
  }
  /// False if a page is not there; the batch is then as it was.
  bool add(const wire::DdpHeader& header, const Segments& payload, Source source);

  std::size_t frames() const { return frames_; }
  std::size_t size() const { return size_; }
  std::span<const iovec> pieces() const { return {pieces_.data(), pieces_used_}; }

  /// How many frames lie wholly in the first `count` bytes.
  std::size_t frames_within(std::size_t count) const;
  /// The rest of the frame that `count` bytes end in; nothing if they end between two.
  std::vector<std::byte> rest_of_frame(std::size_t count) const;

 private:
  void append(std::byte* data, std::size_t length);

  bool crc_ = false;
  std::size_t frames_ = 0;
  std::size_t size_ = 0;
  std::size_t staged_ = 0;
  std::size_t pieces_used_ = 0;
  std::array<std::uint32_t, most_frames> ends_;
  std::array<iovec, 512> pieces_;
  std::array<std::byte, 256 << 10> staging_;
};

}  // namespace weft::transport::iwarp
