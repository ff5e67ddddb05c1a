#include "link/udp/port.hpp"

#include "fabric/lanes.hpp"
#include "link/udp/link.hpp"
#include "link/udp/sockets.hpp"
#include "link/udp/steering.hpp"
#include "wire/mad.hpp"

namespace weft::link::udp {

Port::Port(Host& host, wire::Slot slot, const fabric::Prober& prober, Descriptor lane_claim,
           std::function<Link*(wire::Qpn)> link_for, std::uint32_t caller)
    : host_(host),
      slots_{slot},
      link_for_(std::move(link_for)),
      listeners_(fabric::host_names(), slot, prober),
      keeper_(host, shared_, *this),
      door_watch_(host.reactor,
                  [this] {
                    door_watch_.stop();
                    review_soon();
                  }),
      review_(host.timers, [this] { on_review_due(); }),
      own_watch_(host.reactor, caller) {
  owned_[static_cast<std::uint32_t>(slot)] = true;
  if (lane_claim)
    mailboxes_.emplace_back(host, static_cast<Mailbox::Owner&>(*this), std::move(lane_claim));
}

Status Port::add_lane(wire::Slot slot, Descriptor claim) {
  std::list<Mailbox> added;
  WEFT_CHECK(
      added.emplace_back(host_, static_cast<Mailbox::Owner&>(*this), std::move(claim)).watch());
  slots_.push_back(slot);
  mailboxes_.splice(mailboxes_.end(), added);
  owned_[static_cast<std::uint32_t>(slot)] = true;
  review_soon();
  return {};
}

void Port::report_ip_headers() {
  if (!std::exchange(reports_ip_headers_, true)) udp::report_ip_headers(shared_.socket);
}

Result<fabric::PortClaim> Port::advertise(const fabric::Service& service) {
  WEFT_TRY(claim, listeners_.claim(service));
  WEFT_TRY(advertisement, listeners_.advertise(service));
  std::move(advertisement.begin(), advertisement.end(), std::back_inserter(claim));
  review_soon();
  return std::move(claim);
}

Port::Group::Group(Port& port, Descriptor joined, std::uint16_t rail)
    : socket(std::move(joined)),
      watch(port.host_.reactor, [this, &port, rail] { port.read_group(socket, rail); }) {}

Status Port::join_group(const IpAddress& group, std::uint32_t interface_index) {
  if (groups_.contains({group, interface_index})) return {};
  WEFT_TRY(socket, open_group_socket(group, interface_index));
  Group& joined = groups_
                      .try_emplace({group, interface_index}, *this, std::move(socket),
                                   wire::rail_of(interface_index))
                      .first->second;
  return joined.watch.start(joined.socket);
}

void Port::on_readable() const { last_reader_.load(std::memory_order_acquire)->summon(); }

bool Port::count_spinners(int change) {
  const Lock held(watching_);
  spinners_ += change;
  if (spinners_ != 0) own_watch_.stop();
  return spinners_ != 0 || !shared_.socket || own_watch_.start(shared_.socket);
}

void Port::defer(const wire::Route& route, std::span<const std::byte> packet) {
  // More than the socket's own buffer holds.
  constexpr std::uint32_t most_deferred = 16384;
  if (deferred_ >= most_deferred) return;
  std::vector copy(packet.begin(), packet.end());
  ++deferred_;
  host_.reactor.defer([this, route, bytes = std::move(copy)] {
    --deferred_;
    on_checked(route, bytes);
  });
}

void Port::read_group(const Descriptor& socket, std::uint16_t rail) {
  constexpr int batch = 64;
  for (int count = 0; count < batch && receiver_->read(socket); ++count) {
    while (!receiver_->empty()) {
      const Receiver::Arrival arrival = receiver_->next();
      wire::Route route = route_of(arrival.envelope);
      route.rail = rail;
      if (is_sound(arrival)) on_checked(route, arrival.packet);
    }
  }
}

bool Port::is_sound(const Receiver::Arrival& arrival) {
  if (wire::parse_packet(arrival.packet) && checker_.accepts(arrival.envelope, arrival.packet))
    return true;
  ++host_.counters.malformed;
  return false;
}

void Port::hand_on(const Receiver::Arrival& arrival) {
  Link* const owner = arrival.packet.size() >= wire::bth_size
                          ? link_for(wire::destination_of(arrival.packet.data()))
                          : nullptr;
  // Before the port is open, nothing can be meant for us.
  if (owner != nullptr && is_open()) return owner->hand_over(arrival);
  if (is_sound(arrival)) defer(route_of(arrival.envelope), arrival.packet);
}

void Port::on_checked(const wire::Route& route, std::span<const std::byte> bytes) {
  const wire::Packet packet = *wire::parse_packet(bytes);
  const wire::Qpn target = packet.run.dest_qp;
  if (target == sounding_qpn) return;
  if (is_for_an_engine(target) || target == wire::multicast_qpn || !pass_on(packet, route, bytes))
    host_.sink->receive(packet.run, transport::Payload(packet.payload), &route);
}

// False if this process should deal with the packet, if only to turn it down.
bool Port::pass_on(const wire::Packet& packet, const wire::Route& route,
                   std::span<const std::byte> bytes) {
  const auto forward = [&](wire::Slot slot) {
    return !has_slot(slot) && mailboxes_.front().forward(slot, route, bytes);
  };
  if (packet.run.dest_qp != wire::management_qpn) return forward(packet.run.dest_qp.slot());

  const Result<wire::CmMessage, wire::MadError> message =
      wire::parse_mad({packet.payload, packet.run.length});
  if (!message) return false;
  if (message->kind == wire::CmKind::request || message->kind == wire::CmKind::lookup_request) {
    const std::optional<wire::CmAddresses> addresses = wire::CmAddresses::from(*message);
    if (!addresses) return false;
    const std::optional<wire::Slot> listener = listeners_.find_listener(
        wire::name_of_port_space(message->service_id >> 16),
        {addresses->destination, static_cast<std::uint16_t>(message->service_id)});
    return listener && forward(*listener);
  }
  if (message->receiver_id != 0) return forward(wire::slot_of_id(message->receiver_id));
  // A requester that gives up before it has an answer does not know whom it was asking.
  if (message->kind != wire::CmKind::reject) return false;
  for (std::uint32_t slot = fabric::first_slot; slot <= fabric::last_slot; ++slot)
    forward(wire::Slot{slot});
  return false;
}

void Port::on_forwarded(const wire::Route& route, std::span<const std::byte> packet) {
  const Result<wire::Packet, wire::PacketError> parsed = wire::parse_packet(packet);
  if (!parsed || !is_open()) return;
  note_detour();
  host_.sink->receive(parsed->run, transport::Payload(parsed->payload), &route);
}

}  // namespace weft::link::udp
