// A process's share of the lanes.
#pragma once

#include <string>

#include "fabric/lanes.hpp"

namespace weft::link::udp {

/// If a lane's socket were closed, the kernel would renumber the others. So all of them lie in one
/// unread message in a Unix socket, the keeper, which every member holds. They last until the last
/// member has gone, however the others end, and a member needs only three descriptors.
struct SharedPort {
  struct Obstacle {
    std::string description;
    bool is_weft_of_another_user = false;
    /// For a call that fails on it.
    Errno error{EADDRINUSE};
  };

  /// Makes the lanes, or gets the keeper from any member that is running. May wait for a second
  /// or two if all of them are stopped.
  static Result<SharedPort, Obstacle> join(std::uint32_t lane);

  /// Answers a newcomer, who has sent one end of a socket pair.
  void admit(const Descriptor& newcomer) const;

  Descriptor keeper;
  Descriptor own;
  Descriptor common;
};

}  // namespace weft::link::udp
