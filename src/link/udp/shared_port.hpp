// A process's seat among the sockets that share UDP port 4791.
#pragma once

#include <string>

#include "base/descriptor.hpp"
#include "base/timers.hpp"
#include "link/udp/seating.hpp"

namespace weft::link::udp {

/// The right to change the seating, which lasts as long as the descriptor.
struct Turn {
  /// EADDRINUSE while another process has it.
  static Result<Turn> try_to_take();
  /// Does without it if another keeps it for a second, as a stopped process would.
  static Turn await();

  Descriptor claim;
};

/// Each process binds one socket with SO_REUSEPORT, and a filter steers packets by the sockets'
/// indices. When a socket closes, the kernel gives its index to the last one. So a process that
/// leaves hands its socket to the one in the last seat, which moves there and closes its own.
///
/// After a socket has closed without that, the last one's packets reach others. They pass them on,
/// which tells its process to find its index again.
struct SharedPort {
  struct Obstacle {
    std::string description;
    bool is_weft_of_another_user = false;
    /// For a call that fails on it.
    Errno error{EADDRINUSE};
  };

  /// Binds a socket beside those that are `seated`.
  static Result<Descriptor, Obstacle> bind(const Seating& seated, const Turn& held);

  /// Takes the name of `wanted`, and gives up the old one. Collect the vacant sockets first.
  Status sit(Seating::Seat wanted, const Turn& held);
  /// The sockets that others have left to us since the last call.
  std::vector<Descriptor> collect_vacant(const Turn& held) const;
  /// Closes the socket and the door.
  void leave(const Turn& held);

  Descriptor socket;
  Descriptor door;  // has the seat's name, and is readable when somebody has called
  Seating::Seat seat;
};

/// Asks the process in `seat` to look at the seating again, and gives it `vacant` if there is one.
/// False if it is gone or another user's.
bool call_on(const Seating::Seat& seat, const Descriptor& vacant = {});

/// Closes a socket that nobody needs, unless that would move one of the `seated`.
void vacate(Descriptor socket, std::uint32_t index, const Seating& seated);

}  // namespace weft::link::udp
