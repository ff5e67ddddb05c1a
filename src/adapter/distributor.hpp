// Finds the engine, or the connection manager, for what comes to the process as a whole.
#pragma once

#include "cm/manager.hpp"
#include "engine/engine.hpp"

namespace weft::adapter {

/// Needs the control lock.
class Distributor final : Pinned, public transport::Sink, public link::local::Switchboard::Owner {
 public:
  /// A local management message goes to `entry`'s sink, so that instruments see it.
  Distributor(verbs::Device& device, cm::Manager& connections, const link::Host& entry,
              std::function<void(wire::Slot)> on_peer_gone)
      : device_(device),
        connections_(connections),
        entry_(entry),
        on_peer_gone_(std::move(on_peer_gone)) {}

  transport::Drop receive(const wire::Run& run, transport::Payload payload,
                          const wire::Route* route) override;

  link::local::Link* link_for(wire::Block block) override;
  void for_each_link(const std::function<void(link::local::Link&)>& visit) override;
  void on_management(const wire::Mad& mad, const wire::Route& route) override;
  void on_peer_gone(wire::Slot slot) override { on_peer_gone_(slot); }

 private:
  verbs::Device& device_;
  cm::Manager& connections_;
  const link::Host& entry_;
  std::function<void(wire::Slot)> on_peer_gone_;
};

}  // namespace weft::adapter
