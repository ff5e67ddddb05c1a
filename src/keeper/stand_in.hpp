// Answers a stopped program's peers, so that they wait for it.
#pragma once

#include "keeper/accounts.hpp"
#include "keeper/mouth.hpp"
#include "link/udp/receiver.hpp"
#include "link/udp/shared_port.hpp"

namespace weft::keeper {

/// It only peeks at the socket, so the program finds everything there when it resumes.
class StandIn : Pinned {
 public:
  /// `line` leads to the program.
  StandIn(const link::udp::SharedPort& port, const Descriptor& line);

  /// Deals with the packets that it has not seen yet. False if more are waiting.
  bool answer(const Accounts& accounts);

 private:
  void on_packet(const link::udp::Receiver::Arrival& arrival, const Accounts& accounts);
  std::optional<wire::Run> check(const link::udp::Receiver::Arrival& arrival);
  void make_room();

  const link::udp::SharedPort& port_;
  const Descriptor& line_;
  link::udp::Receiver receiver_{1};
  wire::IcrcChecker checker_;
  Mouth mouth_;
};

}  // namespace weft::keeper
