// Sends the keeper's few packets, one at a time.
#pragma once

#include "link/udp/ledger.hpp"

namespace weft::keeper {

using link::udp::Ledger;

class Mouth {
 public:
  /// An ACK or a NAK from a queue pair.
  void respond(const Ledger::Terms& from, wire::Syndrome syndrome, wire::Psn psn,
               std::uint32_t msn);
  /// The message that ends a connection. Nothing is sent for any other kind.
  void take_leave(const Ledger::Terms& connection);

 private:
  void send(const link::udp::Destination& to, const wire::Run& run,
            std::span<const std::byte> payload);
  Status prepare(const link::udp::Destination& to);

  link::udp::SendingSocket socket_;
  link::udp::Destination prepared_for_{};
};

}  // namespace weft::keeper
