// The bytes of an incoming run, wherever they lie.
#pragma once

#include "base/segments.hpp"

namespace weft::transport {

enum class Placed {
  done,
  withdrawn,  // the sender's memory is out of reach by now, so it must send again
  fault,      // a page on either side is not there
};

/// A payload that still lies in the sender's memory.
class RemoteBytes {
 public:
  /// The final byte of `into` lands after all the others.
  virtual Placed fetch(std::uint32_t offset, const Segment& into) = 0;

 protected:
  ~RemoteBytes() = default;
};

/// The bytes of an incoming run, valid for the length of one call. It fits two registers.
class Payload {
 public:
  explicit Payload(const std::byte* data) : source_(const_cast<std::byte*>(data)) {}
  explicit Payload(RemoteBytes& remote) : source_(&remote), remote_(true) {}

  /// Null if the bytes are remote.
  const std::byte* data() const {
    return remote_ ? nullptr : static_cast<std::byte*>(source_) + skipped_;
  }
  void skip(std::uint32_t bytes) { skipped_ += bytes; }

  /// Fills `into` in order, so that its last byte lands last.
  Placed place(const Segments& into) const {
    std::uint32_t offset = skipped_;
    for (const Segment& segment : into) {
      if (!remote_) [[likely]] {
        if (!fill(segment, static_cast<std::byte*>(source_) + offset)) return Placed::fault;
      } else if (segment.backing != no_memory) {
        const Placed placed = static_cast<RemoteBytes*>(source_)->fetch(offset, segment);
        if (placed != Placed::done) return placed;
      }
      offset += segment.length;
    }
    return Placed::done;
  }

 private:
  void* source_;
  std::uint32_t skipped_ = 0;
  bool remote_ = false;
};

}  // namespace weft::transport
