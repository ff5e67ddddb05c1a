// A lane's Unix socket, through which the processes that share the port help each other.
#pragma once

#include <deque>

#include "fabric/lanes.hpp"
#include "link/host.hpp"

namespace weft::link::udp {

class Mailbox : Pinned {
 public:
  class Owner {
   public:
    /// Another process has read a packet that is ours, and checked its ICRC.
    virtual void on_forwarded(const wire::Route& route, std::span<const std::byte> packet) = 0;
    virtual void on_newcomer(const Descriptor& newcomer) = 0;

   protected:
    ~Owner() = default;
  };

  Mailbox(Host& host, Owner& owner, Descriptor claim);
  Status watch() { return watch_.start(socket_); }

  /// False if nobody has that lane.
  bool forward(std::uint32_t lane, const wire::Route& route, std::span<const std::byte> packet);

 private:
  struct Letter {
    std::uint32_t lane;
    Instant expiry;
    std::vector<std::byte> bytes;
  };

  void on_readable();
  void resend();

  Host& host_;
  Owner& owner_;
  // A mailbox may hold as few as ten letters, and connect requests come in thousands.
  std::deque<Letter> waiting_;
  Timer resend_;
  Descriptor socket_;
  Reactor::Watch watch_;
};

}  // namespace weft::link::udp
