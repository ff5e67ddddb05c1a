// Who sits where among the sockets that share UDP port 4791.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "wire/numbers.hpp"

namespace weft::link::udp {

/// It is read off the names of abstract sockets, so it needs no help from a stopped process and
/// forgets a dead one. Anyone can claim a name, which can only send packets on a detour.
struct Seating {
  struct Seat {
    std::uint32_t index;  // in the kernel's group of sockets
    std::vector<wire::Slot> slots;

    /// Of the listening socket by which its process shows that it has the seat.
    std::string name() const;
    friend bool operator==(const Seat&, const Seat&) = default;
  };
  struct Listener {
    std::uint16_t port;  // of rdma_cm, in any port space
    wire::Slot slot;
  };

  /// Empty without /proc. It fails only in a shortage.
  static Result<Seating> read();
  /// `table` is the text of /proc/net/unix.
  static Seating parse(std::string_view table);

  std::vector<Seat> seats;  // by rising index
  std::vector<Listener> listeners;
};

}  // namespace weft::link::udp
