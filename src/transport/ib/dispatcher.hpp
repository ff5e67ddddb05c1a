// The InfiniBand transport, as the rest of the adapter sees it. It does no I/O and reads no clock.
#pragma once

#include "transport/ib/endpoint.hpp"
#include "transport/shared_window.hpp"
#include "verbs/device.hpp"

namespace weft::transport::ib {

/// Makes the endpoints of one engine, and hands each incoming run to its own.
class Dispatcher final : public Sink {
 public:
  Dispatcher(verbs::Device& device, verbs::EngineCore& engine, Timers& timers, Network& network,
             Turns& turns)
      : device_(device), engine_(engine), timers_(timers), network_(network), turns_(turns) {}

  Result<std::unique_ptr<verbs::Transport>> make_endpoint(verbs::QueuePair& qp);
  /// Multicast is for the first engine's.
  [[gnu::flatten]] Drop receive(const wire::Run& run, Payload payload,
                                const wire::Route* route) override;

 private:
  void receive_multicast(const wire::Run& run, Payload payload, const wire::Route& route);

  verbs::Device& device_;
  verbs::EngineCore& engine_;
  Timers& timers_;
  Network& network_;
  Turns& turns_;
};

/// The network has changed, so a connection needs a new path.
void reroute(verbs::QueuePair& qp);

}  // namespace weft::transport::ib
