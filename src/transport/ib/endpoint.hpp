// The InfiniBand transport, as the rest of the adapter sees it. It does no I/O and reads no clock.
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

/// Makes the endpoints of one device, and hands each incoming run to its own.
class Engine final : public Sink {
 public:
  using ManagementHandler = std::function<void(std::span<const std::byte>, const wire::Route&)>;

  Engine(verbs::Device& device, Timers& timers) : device_(device), timers_(timers) {}

  /// Call first. It is no part of construction, because links need the engine as their sink.
  /// `on_management` gets the datagrams for QP 1.
  void connect_to(Network& network, ManagementHandler on_management) {
    network_ = &network;
    on_management_ = std::move(on_management);
  }

  Result<std::unique_ptr<verbs::Transport>> make_endpoint(verbs::QueuePair& qp);
  [[gnu::flatten]] Drop receive(const wire::Run& run, Payload payload,
                                const wire::Route* route) override;
  /// The network has changed, so every connection needs a new path.
  void reroute();

 private:
  [[gnu::noinline]] Drop receive_any(const wire::Run& run, Payload payload,
                                     const wire::Route* route);
  Drop receive_special(const wire::Run& run, Payload payload, const wire::Route* route);

  verbs::Device& device_;
  Timers& timers_;
  Network* network_ = nullptr;
  ManagementHandler on_management_;
};

}  // namespace weft::transport::ib
