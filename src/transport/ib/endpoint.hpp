#pragma once

#include <functional>

#include "base/timers.hpp"
#include "transport/link.hpp"
#include "verbs/queue_pair.hpp"

namespace weft::transport::ib {

/// One queue pair's side of the protocol.
class Endpoint : public verbs::Transport {
 public:
  /// The queue pair is in a state that accepts packets.
  virtual Drop receive(const wire::Run& run, Payload payload, const wire::Route* route) = 0;
};

}  // namespace weft::transport::ib
