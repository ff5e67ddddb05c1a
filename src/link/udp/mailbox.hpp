// A slot's Unix socket, through which its process gets the packets that another has read.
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

   protected:
    ~Owner() = default;
  };

  static std::vector<std::byte> letter_for(const wire::Route& route,
                                           std::span<const std::byte> packet);
  /// Takes a batch of them. False if the socket has a peer, and that has gone.
  static bool read_letters(const Descriptor& socket, Owner& owner);

  Mailbox(Host& host, Owner& owner, Descriptor claim);
  Status watch() { return watch_.start(socket_); }

  /// False if nobody has that slot.
  bool forward(wire::Slot slot, const wire::Route& route, std::span<const std::byte> packet);

 private:
  struct Letter {
    wire::Slot slot;
    Instant expiry;
    std::vector<std::byte> bytes;
  };

  void resend();

  Host& host_;
  // A mailbox may hold as few as ten letters, and connect requests come in thousands.
  std::deque<Letter> waiting_;
  Timer resend_;
  Descriptor socket_;
  Reactor::Watch watch_;
};

}  // namespace weft::link::udp
