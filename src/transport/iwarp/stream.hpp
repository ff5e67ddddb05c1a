// What the iWARP transport needs from a link.
#pragma once

#include <sys/uio.h>

#include <span>
#include <vector>

#include "base/pinned.hpp"
#include "base/result.hpp"

namespace weft::transport::iwarp {

/// A connected byte stream. No call waits.
class Stream : Pinned {
 public:
  /// The error of a read that finds the stream closed in good order.
  static constexpr Errno end_of_stream{ESHUTDOWN};

  /// About how much the turn that follows await_room() can write.
  static constexpr std::size_t room = 1 << 20;

  enum class Intake {
    nothing,
    messages,
    one_sided,  // among them work that the program has no reason to poll for
  };

  class User {
   public:
    virtual Intake on_readable() = 0;
    virtual void on_turn_to_write() = 0;
    /// Nothing has come back yet. Linux's siw overlooks what arrives right behind its reply until
    /// more follows, so the user should write something that means nothing.
    virtual void on_silence() = 0;

   protected:
    ~User() = default;
  };

  virtual ~Stream() = default;
  virtual void serve(User& user) = 0;

  // Both give the bytes moved, which are 0 if they would have to wait.
  virtual Result<std::size_t> read(std::span<const iovec> pieces) = 0;
  virtual Result<std::size_t> write(std::span<const iovec> pieces) = 0;

  // Both lead to a turn to write.
  /// When there is room again.
  virtual void await_room() = 0;
  /// Soon, if it gives true: the program is in a burst of posts, which can share one write.
  virtual bool defer() = 0;

  /// The peer gets what has been written, then `last_words`, then the end. The user hears no more.
  virtual void close(std::vector<std::byte> last_words) = 0;
  /// The bytes that one packet carries.
  virtual std::uint32_t segment_size() const = 0;
};

}  // namespace weft::transport::iwarp
