#include "link/udp/port.hpp"

#include "base/text.hpp"
#include "fabric/lanes.hpp"
#include "link/udp/link.hpp"
#include "link/udp/sockets.hpp"
#include "wire/mad.hpp"

namespace weft::link::udp {

Port::Port(Host& host, wire::Slot slot, const fabric::Prober& prober, Descriptor lane_claim,
           std::function<Link*(wire::Qpn)> link_for, std::uint32_t caller)
    : host_(host),
      lane_(fabric::lane_of(slot)),
      link_for_(std::move(link_for)),
      listeners_(fabric::host_names(), wire::Slot{lane_}, prober),
      common_watch_(host.reactor, [this] { read_all(shared_->common); }),
      own_watch_(host.reactor, caller) {
  if (lane_claim)
    mailbox_.emplace(host, static_cast<Mailbox::Owner&>(*this), std::move(lane_claim));
}

Result<void, Port::Obstacle> Port::open(Link& reader) {
  if (shared_) return {};
  if (!mailbox_) {
    return fail(
        Obstacle{text("{} processes on this host had the device open before this one, "
                      "and no more can share UDP port 4791",
                      fabric::lane_count - 1)});
  }
  // Finding out who is in the way is slow, and a program may ask thousands of times.
  if (obstacle_ && Clock::now() < next_attempt_) return fail(*obstacle_);
  Result<SharedPort, Obstacle> joined = SharedPort::join(lane_);
  if (!joined) {
    if (joined.error().error.is_shortage()) return fail(joined.error());
    obstacle_ = joined.error();
    next_attempt_ = Clock::now() + std::chrono::seconds{1};
    return fail(*obstacle_);
  }
  try {
    receiver_.emplace(1);
    reader.prepare_to_read();
  } catch (const std::bad_alloc&) {
    return fail(Obstacle{"there is no memory for RoCE v2's buffers", false, {ENOMEM}});
  }
  // What the lane's last owner left unread is for queue pairs that no longer exist.
  constexpr int most_stale_datagrams = 65536;
  for (int count = 0; count < most_stale_datagrams && receiver_->read(joined->own); ++count) {
    while (!receiver_->empty()) receiver_->next();
  }
  shared_ = std::move(*joined);
  note_reader(reader);
  const Lock held(watching_);
  is_open_ = true;
  if (common_watch_.start(shared_->common) && own_watch_.start(shared_->own)) return {};
  const int error = errno;
  is_open_ = false;
  common_watch_.stop();
  shared_.reset();
  return fail(Obstacle{"UDP port 4791 cannot be watched: " + errno_text(error), false, {ENOMEM}});
}

Result<fabric::PortClaim> Port::advertise(const fabric::Service& service) {
  WEFT_TRY(claim, listeners_.claim(service));
  WEFT_TRY(advertisement, listeners_.advertise(service));
  std::move(advertisement.begin(), advertisement.end(), std::back_inserter(claim));
  return std::move(claim);
}

Port::Group::Group(Port& port, Descriptor joined)
    : socket(std::move(joined)),
      watch(port.host_.reactor, [this, &port] { port.read_all(socket); }) {}

Status Port::join_group(const IpAddress& group, std::uint32_t interface_index) {
  WEFT_TRY(socket, open_group_socket(group, interface_index));
  Group& joined = groups_.try_emplace(group, *this, std::move(socket)).first->second;
  return joined.watch.start(joined.socket);
}

void Port::on_readable() const { last_reader_.load(std::memory_order_acquire)->summon(); }

bool Port::count_spinners(int change) {
  const Lock held(watching_);
  spinners_ += change;
  if (spinners_ != 0) own_watch_.stop();
  return spinners_ != 0 || own_watch_.start(shared_->own);
}

bool Port::is_for_an_engine(wire::Qpn number) const {
  return fabric::lane_of(number.slot()) == lane_ && number != wire::multicast_qpn;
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

void Port::read_all(const Descriptor& socket) {
  constexpr int batch = 64;
  for (int count = 0; count < batch && receiver_->read(socket); ++count) {
    while (!receiver_->empty()) {
      const Receiver::Arrival arrival = receiver_->next();
      if (wire::parse_packet(arrival.packet) &&
          checker_.accepts(arrival.envelope, arrival.packet)) {
        on_checked(route_of(arrival.envelope), arrival.packet);
      } else {
        ++host_.counters.malformed;
      }
    }
  }
}

void Port::on_checked(const wire::Route& route, std::span<const std::byte> bytes) {
  const wire::Packet packet = *wire::parse_packet(bytes);
  const wire::Qpn target = packet.run.dest_qp;
  if (is_for_an_engine(target) || target == wire::multicast_qpn || !pass_on(packet, route, bytes))
    host_.sink->receive(packet.run, transport::Payload(packet.payload), &route);
}

// False if this process should deal with the packet, if only to turn it down.
bool Port::pass_on(const wire::Packet& packet, const wire::Route& route,
                   std::span<const std::byte> bytes) {
  const auto forward = [&](std::uint32_t lane) {
    return lane != lane_ && mailbox_->forward(lane, route, bytes);
  };
  // A network card may merge packets for different lanes.
  if (packet.run.dest_qp != wire::management_qpn)
    return forward(fabric::lane_of(packet.run.dest_qp.slot()));

  const Result<wire::CmMessage, wire::MadError> message =
      wire::parse_mad({packet.payload, packet.run.length});
  if (!message) return false;
  if (message->kind == wire::CmKind::request || message->kind == wire::CmKind::lookup_request) {
    const std::optional<wire::CmAddresses> addresses = wire::CmAddresses::from(*message);
    if (!addresses) return false;
    const std::optional<wire::Slot> listener = listeners_.find_listener(
        wire::name_of_port_space(message->service_id >> 16),
        {addresses->destination, static_cast<std::uint16_t>(message->service_id)});
    return listener && forward(fabric::lane_of(*listener));
  }
  if (message->receiver_id != 0)
    return forward(fabric::lane_of(wire::slot_of_id(message->receiver_id)));
  // A requester that gives up before it has an answer does not know whom it was asking.
  for (std::uint32_t lane = 1; message->kind == wire::CmKind::reject && lane < fabric::lane_count;
       ++lane)
    forward(lane);
  return false;
}

void Port::on_forwarded(const wire::Route& route, std::span<const std::byte> packet) {
  const Result<wire::Packet, wire::PacketError> parsed = wire::parse_packet(packet);
  if (parsed && shared_)
    host_.sink->receive(parsed->run, transport::Payload(parsed->payload), &route);
}

void Port::on_newcomer(const Descriptor& newcomer) {
  if (shared_) shared_->admit(newcomer);
}

}  // namespace weft::link::udp
