// The way in: who reads the sockets, and whose each packet is.
#include "link/udp/link.hpp"
#include "wire/mad.hpp"

namespace weft::link::udp {
namespace {

// About a millisecond of polling. After that, pollers leave the socket to the progress thread.
constexpr std::uint32_t empty_reads_until_cold = 4096;
// Most packets of a large message complete nothing, so they count for less against a budget.
constexpr std::size_t partial_packets_per_unit = 16;

}  // namespace

void Link::announce(Attention attention) {
  attention_ = attention;
  if (!port_) return;
  outlet_.flush();
  adjust();
}

void Link::set_hot(bool hot) {
  empty_reads_ = 0;
  if (std::exchange(hot_, hot) != hot) adjust();
}

void Link::adjust() {
  const bool left_to_poller = hot_ && trust_ && attention_ == Attention::polling;
  outlet_.allow_holding(left_to_poller);
  // A watched socket costs each sender a wake-up, so it is not watched while someone spins on it.
  if (left_to_poller || (hot_ && attention_ == Attention::serving)) {
    own_watch_.stop();
  } else if (!own_watch_.start(port_->own)) {
    host_.on_backlog();
  }
}

std::size_t Link::take_in_now(std::size_t budget, Taker taker) {
  const bool by_thread = taker == Taker::progress_thread;
  bool neglected = by_thread && outlet_.holds_requests();
  // The rest of a datagram that has been read may well lead to the post that an ACK waits for.
  std::size_t count = receiver_->empty() && outlet_.holds_anything() && outlet_.resume() ? 1 : 0;
  if (!receiver_->empty() || receiver_->read(port_->own)) {
    set_hot(true);
    for (std::size_t spent = 0; spent < budget * partial_packets_per_unit && !receiver_->empty();
         ++count) {
      const std::optional<wire::Run> run = on_arrival(receiver_->next());
      const bool request = run && !wire::is_response(run->operation);
      neglected = neglected || (by_thread && request && run->operation != wire::Operation::send);
      spent += request && run->has(wire::Run::last) ? partial_packets_per_unit : 1;
    }
    host_.agenda.run_all();
    if (by_thread) outlet_.flush();
    // No descriptor says that these are waiting.
    if (!receiver_->empty()) host_.on_backlog();
  } else if (!by_thread && ++empty_reads_ == empty_reads_until_cold) {
    set_hot(false);
  }
  if (trust_.note(taker, neglected)) adjust();
  return count;
}

void Link::catch_up() {
  // More than a socket holds, so that only an endless stream is cut short.
  constexpr std::size_t most_packets = 8192;
  for (std::size_t taken = 0; port_ && taken < most_packets;) {
    const std::size_t count = take_in_now(most_packets, Taker::program);
    if (count == 0) return;
    taken += count;
  }
}

void Link::read_all(const Descriptor& socket) {
  constexpr int batch = 64;
  for (int count = 0; count < batch && side_receiver_->read(socket); ++count) {
    while (!side_receiver_->empty()) on_arrival(side_receiver_->next());
  }
}

std::optional<wire::Run> Link::on_arrival(const Receiver::Arrival& arrival) {
  const Result<wire::Packet, wire::PacketError> packet = wire::parse_packet(arrival.packet);
  if (!packet || !checker_.accepts(arrival.envelope, arrival.packet)) [[unlikely]] {
    ++host_.counters.malformed;
    return std::nullopt;
  }
  const wire::Route route{.source = arrival.envelope.source,
                          .destination = arrival.envelope.destination,
                          .hop_limit = usual_hop_limit,
                          .global = 1};
  const wire::Qpn target = packet->run.dest_qp;
  if (lane_of(target.slot()) != lane_ && target != wire::multicast_qpn &&
      pass_on(*packet, route, arrival.packet)) [[unlikely]] {
    return std::nullopt;
  }
  host_.sink->receive(packet->run, transport::Payload(packet->payload), &route);
  return packet->run;
}

// False if this process should deal with the packet, if only to turn it down.
bool Link::pass_on(const wire::Packet& packet, const wire::Route& route,
                   std::span<const std::byte> bytes) {
  const auto forward = [&](std::uint32_t lane) {
    return lane != lane_ && mailbox_->forward(lane, route, bytes);
  };
  // A network card may merge packets for different lanes.
  if (packet.run.dest_qp != wire::management_qpn)
    return forward(lane_of(packet.run.dest_qp.slot()));

  const Result<wire::CmMessage, wire::MadError> message =
      wire::parse_mad({packet.payload, packet.run.length});
  if (!message) return false;
  if (message->kind == wire::CmKind::request || message->kind == wire::CmKind::lookup_request) {
    const std::optional<wire::CmAddresses> addresses = wire::CmAddresses::from(*message);
    if (!addresses) return false;
    const std::optional<wire::Slot> listener = listeners_.find_listener(
        wire::name_of_port_space(message->service_id >> 16),
        {addresses->destination, static_cast<std::uint16_t>(message->service_id)});
    return listener && forward(lane_of(*listener));
  }
  if (message->receiver_id != 0) return forward(lane_of(wire::slot_of_id(message->receiver_id)));
  // A requester that gives up before it has an answer does not know whom it was asking.
  for (std::uint32_t lane = 1; message->kind == wire::CmKind::reject && lane < lane_count; ++lane)
    forward(lane);
  return false;
}

void Link::on_forwarded(const wire::Route& route, std::span<const std::byte> packet) {
  const Result<wire::Packet, wire::PacketError> parsed = wire::parse_packet(packet);
  if (parsed && port_)
    host_.sink->receive(parsed->run, transport::Payload(parsed->payload), &route);
}

}  // namespace weft::link::udp
