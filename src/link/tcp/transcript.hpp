// Hears all that passes on one iWARP connection.
#pragma once

#include <sys/uio.h>

#include <span>

#include "base/pinned.hpp"

namespace weft::link::tcp {

class Transcript : Pinned {
 public:
  enum class Way { out, in };

  virtual ~Transcript() = default;
  virtual void add_request(Way way, std::span<const std::byte> frame) = 0;
  virtual void add_reply(Way way, std::span<const std::byte> frame) = 0;
  /// Ask before a write: afterwards the peer may have recorded the bytes and gone.
  virtual bool records_data(Way way) const = 0;
  /// The first `count` bytes of `pieces`, which need not end with a frame.
  virtual void add_bytes(Way way, std::span<const iovec> pieces, std::size_t count, bool ours) = 0;
  virtual void add_end(Way way, bool reset) = 0;
};

}  // namespace weft::link::tcp
