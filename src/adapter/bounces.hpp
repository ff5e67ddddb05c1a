// Hears what ICMP says of the connection manager's messages.
#pragma once

#include "base/reactor.hpp"
#include "cm/network.hpp"

namespace weft::adapter {

/// For one sending socket.
class Bounces : Pinned {
 public:
  Bounces(Reactor& reactor, const Descriptor& socket, const cm::BounceHearer& hearer)
      : socket_(socket), hearer_(hearer), watch_(reactor, [this] { read_all(); }) {}

  Status start();
  /// Call before each send. The kernel would fail it with the error of an earlier message.
  void clear_error() const;

 private:
  void read_all();

  const Descriptor& socket_;
  const cm::BounceHearer& hearer_;
  Reactor::Watch watch_;
};

}  // namespace weft::adapter
