// What a process does for the other members of its XRC domains: it executes requests for its SRQs,
// and lets them use its targets.
#pragma once

#include <list>
#include <map>

#include "fabric/names.hpp"
#include "transport/ib/executor.hpp"
#include "xrc/line.hpp"

namespace weft::xrc {

/// The name at which the process with that slot listens.
inline std::string server_name(const fabric::Names& names, wire::Slot slot) {
  return names.of("xrc", slot);
}

/// Needs the control lock, unless it says otherwise.
class Server final : Pinned, Line::Owner {
 public:
  Server(verbs::Device& device, Reactor& reactor, const fabric::Names& names)
      : device_(device), reactor_(reactor), names_(names) {}

  /// From now on others can reach what has a number in that slot.
  Status listen(wire::Slot slot);
  /// Needs only an engine's lock.
  void on_target_event(wire::Qpn target, ibv_event_type event);
  void on_destroying(const verbs::SharedReceiveQueue& queue);
  /// Its targets end, though other processes have them open.
  void on_closing(const verbs::Context& context);

 private:
  struct Listener {
    Descriptor socket;
    std::optional<Reactor::Watch> watch;
    std::optional<Timer> pause;
  };
  /// Plays another process's target for the length of a message.
  struct Deputy {
    Deputy(verbs::SharedReceiveQueue& queue, const transport::Errand& errand);

    const verbs::SharedReceiveQueue& queue;
    verbs::QueuePair qp;
    transport::ib::Peer peer;
    transport::ib::Executor executor;
  };
  struct Caller {
    std::unique_ptr<Line> line;
    /// One for each handle that it has opened.
    std::multimap<std::uint32_t, std::shared_ptr<verbs::QueuePair>> targets;
    /// By target.
    std::map<std::uint32_t, Deputy> deputies;
  };

  void accept(Listener& listener);
  void on_message(Line& line, const Message& message, std::span<const std::byte> payload) override;
  void on_closed(Line& line) override;
  Status obey(Caller& caller, wire::Qpn target, const Order& order, ibv_qp_attr& attributes);

  // In server_errands.cpp.
  void run(Caller& caller, const transport::Errand& errand, std::span<const std::byte> payload);
  void abandon(Caller& caller, std::uint32_t target);

  verbs::Device& device_;
  Reactor& reactor_;
  const fabric::Names& names_;
  std::map<wire::Slot, Listener> listeners_;
  std::map<const Line*, Caller> callers_;
};

}  // namespace weft::xrc
