#include "debug/saboteur.hpp"

#include "verbs/queue_pair.hpp"

namespace weft::debug {
namespace {

using transport::Drop;
using transport::Payload;
using wire::Run;

// At most 64 MiB. Past that, the oldest packet goes on early.
constexpr std::size_t most_held = 16'384;

}  // namespace

const verbs::Port& Saboteur::port_for(const Run& run, const wire::Route* route) const {
  if (const verbs::QueuePair* const qp = device_.queue_pairs.find(run.dest_qp)) return qp->port();
  if (route == nullptr) return device_.ports[0];
  const auto found = std::ranges::find_if(device_.ports, [route](const verbs::Port& port) {
    return port.index_of(route->destination) || (route->rail != 0 && route->rail == port.rail());
  });
  return found != device_.ports.end() ? *found : device_.ports[0];
}

// A group may have members on several ports, and the dispatcher knows which.
bool Saboteur::is_cut_off(const Run& run, const wire::Route* route) const {
  return run.dest_qp != wire::multicast_qpn && port_for(run, route).cut;
}

Drop Saboteur::receive(const Run& run, Payload payload, const wire::Route* route) {
  if (is_cut_off(run, route)) return Drop::by_fault;
  const auto is_live = [](const Fault& fault) {
    return is_packet_fault(fault.spec().kind) && !fault.spent();
  };
  if (awaiting_overtaking_ == 0 && std::ranges::none_of(faults_.all(), is_live))
    return engine_.receive(run, payload, route);

  Drop drop = Drop::none;
  for (std::uint32_t index = 0; index < run.packets(); ++index, payload.skip(run.mtu)) {
    if (const Drop outcome = take(run.packet(index), payload, route); outcome != Drop::none)
      drop = outcome;
  }
  return drop;
}

Drop Saboteur::take(const Run& packet, Payload payload, const wire::Route* route) {
  const FaultSpec* const fault =
      faults_.strike_packet(port_for(packet, route), packet.dest_qp.value);
  if (fault != nullptr && fault->kind == FaultKind::drop) {
    if (route == nullptr && packet.operation == wire::Operation::acknowledge &&
        packet.syndrome.is_ack() && packet.length == 0 &&
        device_.queue_pairs.find(packet.dest_qp) != nullptr)
      lost_acks_[packet.dest_qp.value] = packet;
    return Drop::by_fault;
  }
  if (fault != nullptr && fault->kind != FaultKind::duplicate) {
    hold(packet, payload, route, *fault);
    return Drop::none;
  }
  if (fault != nullptr) engine_.receive(packet, payload, route);
  const Drop drop = engine_.receive(packet, payload, route);
  if (awaiting_overtaking_ != 0) release_overtaken(packet.dest_qp);
  return drop;
}

void Saboteur::hold(const Run& packet, Payload payload, const wire::Route* route,
                    const FaultSpec& fault) {
  Held held{packet, std::nullopt, std::vector<std::byte>(packet.length),
            fault.kind == FaultKind::reorder};
  if (route != nullptr) held.route = *route;
  if (payload.place(Segments(plain_segment(held.bytes.data(), packet.length))) !=
      transport::Placed::done)
    return;
  if (held_.size() >= most_held && held_.begin()->second.packet.dest_qp != wire::management_qpn)
    deliver(held_.begin());
  const auto place = held_.emplace(timers_.now() + fault.span, std::move(held));
  awaiting_overtaking_ += place->second.awaits_overtaking ? 1 : 0;
  if (place == held_.begin()) timer_.start(fault.span);
}

void Saboteur::release(Instant time) {
  while (!held_.empty() && held_.begin()->first <= time) deliver(held_.begin());
  if (!held_.empty()) timer_.start(held_.begin()->first - time);
}

void Saboteur::release_overtaken(wire::Qpn qp) {
  const auto is_overtaken = [qp](const auto& entry) {
    return entry.second.awaits_overtaking && entry.second.packet.dest_qp == qp;
  };
  // From the start each time, since a disconnect makes its engine take in packets.
  for (auto place = std::ranges::find_if(held_, is_overtaken); place != held_.end();
       place = std::ranges::find_if(held_, is_overtaken)) {
    deliver(place);
  }
}

void Saboteur::deliver(std::multimap<Instant, Held>::iterator place) {
  const auto node = held_.extract(place);
  const Held& held = node.mapped();
  awaiting_overtaking_ -= held.awaits_overtaking ? 1 : 0;
  const wire::Route* const route = held.route ? &*held.route : nullptr;
  if (!is_cut_off(held.packet, route))
    engine_.receive(held.packet, Payload(held.bytes.data()), route);
}

void Saboteur::on_peer_gone(wire::Slot slot) {
  release(Instant::max());
  std::erase_if(lost_acks_, [&](const auto& lost) {
    const verbs::QueuePair* const qp = device_.queue_pairs.find(lost.second.dest_qp);
    if (qp != nullptr && wire::Qpn{qp->attributes().dest_qp_num}.slot() != slot) return false;
    if (qp != nullptr && !qp->port().cut) engine_.receive(lost.second, Payload(nullptr), nullptr);
    return true;
  });
}

}  // namespace weft::debug
