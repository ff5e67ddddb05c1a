// Under --fault: drops, doubles, reorders and delays the packets that reach the transport.
#pragma once

#include <map>

#include "debug/faults.hpp"
#include "transport/link.hpp"
#include "verbs/device.hpp"

namespace weft::debug {

class Saboteur final : Pinned, public transport::Sink {
 public:
  Saboteur(Faults& faults, verbs::Device& device, Timers& timers, transport::Sink& engine)
      : faults_(faults), device_(device), timers_(timers), engine_(engine), timer_(timers, [this] {
          release(timers_.now());
        }) {}

  transport::Drop receive(const wire::Run& run, transport::Payload payload,
                          const wire::Route* route) override;

  /// Delivers what is being held, and the last ACKs from that peer which were dropped. It cannot
  /// send them again, and no program could survive that.
  void on_peer_gone(wire::Slot slot);

 private:
  struct Held {
    wire::Run packet;
    std::optional<wire::Route> route;
    std::vector<std::byte> bytes;
    bool awaits_overtaking;
  };

  const verbs::Port& port_for(const wire::Run& run, const wire::Route* route) const;
  bool is_cut_off(const wire::Run& run, const wire::Route* route) const;
  transport::Drop take(const wire::Run& packet, transport::Payload payload,
                       const wire::Route* route);
  void hold(const wire::Run& packet, transport::Payload payload, const wire::Route* route,
            const FaultSpec& fault);
  /// Delivers the packets that are due by `time`.
  void release(Instant time);
  void release_overtaken(wire::Qpn qp);
  void deliver(std::multimap<Instant, Held>::iterator place);

  Faults& faults_;
  verbs::Device& device_;
  Timers& timers_;
  transport::Sink& engine_;
  std::multimap<Instant, Held> held_;
  std::size_t awaiting_overtaking_ = 0;
  std::map<std::uint32_t, wire::Run> lost_acks_;  // by queue pair
  Timer timer_;
};

}  // namespace weft::debug
