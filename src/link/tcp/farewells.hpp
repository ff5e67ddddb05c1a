// Sockets that are being closed.
#pragma once

#include <list>
#include <optional>
#include <vector>

#include "base/reactor.hpp"

namespace weft::link::tcp {

/// Closing a socket that has unread input resets the connection, and loses sends that have
/// completed. So each is kept, for a limited time, until the peer has closed too.
class Farewells : Pinned {
 public:
  explicit Farewells(Reactor& reactor) : reactor_(reactor) {}

  enum class First {
    we_close,
    peer_answers,  // and then we close
    peer_closes,
  };

  /// Out of memory, it just closes the socket.
  void add(Descriptor socket, std::vector<std::byte> last_words,
           First first = First::we_close) noexcept;
  /// The same for an engine, without the control lock.
  void add_later(Descriptor socket, std::vector<std::byte> last_words) noexcept;
  /// For when the progress thread has no time left. True if a peer is still to get something, or to
  /// answer.
  bool hurry();

 private:
  struct Farewell {
    Descriptor socket;
    std::vector<std::byte> last_words;
    First next = First::we_close;
    std::optional<Timer> timer;
    std::optional<Reactor::Watch> watch;
  };

  /// False once there is no more to do.
  static bool advance(Farewell& farewell);

  Reactor& reactor_;
  std::list<Farewell> farewells_;  // oldest first
};

}  // namespace weft::link::tcp
