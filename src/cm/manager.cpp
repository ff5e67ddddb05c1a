#include "cm/manager.hpp"

#include "base/reserve.hpp"
#include "cm/ib_connection.hpp"
#include "cm/id.hpp"
#include "cm/iwarp_connection.hpp"
#include "inspect/explain.hpp"
#include "link/udp/port.hpp"
#include "wire/grh.hpp"

namespace weft::cm {
namespace {

using wire::CmKind;
using wire::CmMessage;

IbConnection& ib(Id& id) { return static_cast<IbConnection&>(id.connection()); }

std::optional<ibv_qp_type> type_to_answer(const CmMessage& request) {
  if (request.transport <= 1) return request.transport == 0 ? IBV_QPT_RC : IBV_QPT_UC;
  if (request.transport == 3 && request.extended_transport == 1) return IBV_QPT_XRC_RECV;
  return std::nullopt;
}

}  // namespace

Manager::Manager(verbs::Device& device, Timers& timers, Network& network)
    : device_(device), timers_(timers), network_(network), bindings_(network, device.random) {
  network.report_bounces_to([this](const Bounce& bounce) { on_bounce(bounce); });
}

Manager::~Manager() = default;

Id& Manager::create(Channel& channel, rdma_port_space space, ibv_qp_type type) {
  constexpr int id_bits = wire::bits_below_slot_in_id;
  std::uint32_t number = 0;
  do {
    number = static_cast<std::uint32_t>(device_.slot) << id_bits |
             device_.random.next() >> (32 - id_bits);
  } while (ids_.contains(number));
  return *ids_.emplace(number, std::make_unique<Id>(*this, channel, space, type, number))
              .first->second;
}

Id* Manager::find(std::uint32_t number) const {
  const auto found = ids_.find(number);
  return found != ids_.end() ? found->second.get() : nullptr;
}

std::unique_ptr<Connection> Manager::make_connection(Id& id) {
  if (Streams* const streams = network_.streams())
    return std::make_unique<IwarpConnection>(id, *streams);
  return std::make_unique<IbConnection>(id);
}

void Manager::destroy(Id& id) {
  std::vector<Id*> unseen;
  id.channel().remove_if([&](const Event& event) {
    if (event.listener == &id) unseen.push_back(event.id);
    return event.id == &id || event.listener == &id;
  });
  for (Id* const request : unseen) destroy(*request);
  if (id.stage() == Id::Stage::listening)
    waiting_.forget_if(
        [&](const WaitingRoom::Request& request) { return request.listener == &id; });

  Connection& connection = id.connection();
  connection.abandon();
  if (network_.streams() == nullptr && ib(id).passive())
    accepted_.erase({connection.path().route.destination, ib(id).remote_id()});
  connection.unbind();
  ids_.erase(id.number());
}

void Manager::receive(std::span<const std::byte> mad, const wire::Route& route) {
  const Result<CmMessage, wire::MadError> message = wire::parse_mad(mad);
  if (!message) {
    ++device_.counters.malformed;
    return;
  }
  Path back{.route = route};
  std::swap(back.route.source, back.route.destination);
  // What is left of the sender's need not last for the way back.
  back.route.hop_limit = wire::usual_hop_limit;
  if (device_.infiniband) back.route.lid = verbs::lid_of(back.route.destination);
  const Result<std::uint8_t> device = network_.device_for(back.route.source);
  if (device) back.device = *device;
  if (network_.uses_local_link(back.route)) back.slot = wire::slot_of_id(message->sender_id);

  const bool opening = message->kind == CmKind::request || message->kind == CmKind::lookup_request;
  if (opening || (message->kind == CmKind::reject && message->receiver_id == 0)) {
    if (const auto known = accepted_.find({route.source, message->sender_id});
        known != accepted_.end()) {
      return ib(*known->second).on_message(*message);
    }
    waiting_.forget({route.source, message->sender_id});
    if (!opening) return;
    if (device) return on_request(*message, back);
    ++device_.counters.misaddressed;
    return inspect::explain("a connect request to {} was dropped: no device has that address",
                            back.route.source.to_string());
  }
  if (const auto found = ids_.find(message->receiver_id);
      found != ids_.end() && ib(*found->second).is_from_peer(*message, route)) {
    return ib(*found->second).on_message(*message);
  }
  if (message->kind == CmKind::disconnect_request) {
    network_.send({.kind = CmKind::disconnect_reply,
                   .transaction = message->transaction,
                   .sender_id = message->receiver_id,
                   .receiver_id = message->sender_id},
                  back);
  } else if (message->kind == CmKind::reply) {
    turn_down(*message, back, wire::reject_invalid_id);
  }
}

// Servers grant rights by these addresses, and those of their own host above all. The answer goes
// to the sender, so that is the only source which it cannot forge.
bool Manager::is_credible(const wire::CmAddresses& claimed, const IpAddress& sender) {
  if (device_.infiniband || network_.has_address(sender))
    return network_.has_address(claimed.source.ip);
  return claimed.source.ip == sender && !claimed.destination.is_loopback() &&
         network_.has_address(claimed.destination);
}

void Manager::on_request(const CmMessage& request, Path back) {
  const bool lookup = request.kind == CmKind::lookup_request;
  const std::optional<wire::CmAddresses> addresses = wire::CmAddresses::from(request);
  if (!addresses) return turn_down(request, back, wire::reject_no_listener);
  if (!is_credible(*addresses, back.route.destination)) {
    ++device_.counters.misaddressed;
    return inspect::explain("a connect request from {} was dropped: it claims to be from {} to {}",
                            back.route.destination.to_string(), addresses->source.ip.to_string(),
                            addresses->destination.to_string());
  }
  const SocketAddress local{addresses->destination, static_cast<std::uint16_t>(request.service_id)};
  Id* const listener = bindings_.find_listener(request.service_id >> 16, local);
  if (listener == nullptr ||
      (listener->space() != RDMA_PS_IB && lookup != (listener->type() == IBV_QPT_UD))) {
    return turn_down(request, back, wire::reject_no_listener);
  }
  const std::optional<ibv_qp_type> type = lookup ? IBV_QPT_UD : type_to_answer(request);
  if (!type) return turn_down(request, back, wire::reject_invalid_transport);
  if (!lookup && (request.mtu < IBV_MTU_256 || request.mtu > IBV_MTU_4096)) {
    return turn_down(request, back, wire::reject_invalid_mtu);
  }
  // As in Linux, there is no answer, so that the requester tries again.
  if (listener->backlog_full()) {
    if (!reserve::is_low()) {
      waiting_.add({back.route.destination, request.sender_id},
                   {request, back, listener, timers_.now()});
    }
    return inspect::explain("a connect request to {} must wait: the backlog of rdma_listen is full",
                            local.to_string());
  }
  if (reserve::is_low()) {
    return inspect::explain("a connect request to {} must wait: the process is out of memory",
                            local.to_string());
  }
  if (!back.slot) {
    const Path ours = network_.path_between(back.route.source, back.route.destination);
    back.route.hop_limit = ours.route.hop_limit;
    // The request's MTU binds both ends, and a reply cannot lower it.
    if (!lookup && request.mtu > ours.mtu)
      return turn_down(request, back, wire::reject_invalid_mtu);
  }
  Id& id = create(listener->channel(), listener->space(), *type);
  accepted_[{back.route.destination, request.sender_id}] = &id;
  id.adopt_request(*listener, local, addresses->source);
  id.announce_request(*listener, ib(id).on_request(request, back));
}

// Hosts send few ICMP messages, so one speaks for all requests to that address. It must quote a
// message that awaits its answer, which a blind forger cannot.
void Manager::on_bounce(const Bounce& bounce) {
  Id* const sender = find(bounce.message.sender_id);
  if (sender == nullptr || !ib(*sender).awaits_answer_to(bounce)) return;
  for (const auto& [number, id] : ids_) {
    if (id.get() == sender || ib(*id).is_requesting(bounce.destination))
      ib(*id).on_bounce(bounce.error);
  }
}

void Manager::admit_waiting(const Id& listener) {
  while (!listener.backlog_full()) {
    const std::optional<WaitingRoom::Request> request = waiting_.take(listener, timers_.now());
    if (!request) return;
    on_request(request->message, request->back);
  }
}

void Manager::turn_down(const CmMessage& message, const Path& back, wire::RejectReason reason) {
  const bool lookup = message.kind == CmKind::lookup_request;
  network_.send(
      {.kind = lookup ? CmKind::lookup_reply : CmKind::reject,
       .transaction = message.transaction,
       .sender_id = message.receiver_id,
       .receiver_id = message.sender_id,
       .service_id = message.service_id,
       .about = message.kind == CmKind::reply ? CmMessage::about_reply : CmMessage::about_request,
       .reason = lookup ? std::uint16_t{wire::lookup_unsupported} : std::uint16_t{reason}},
      back);
}

void Manager::abandon_remote_peers() {
  for (const auto& [number, id] : ids_) {
    if (!id->connection().path().slot) id->connection().abandon();
  }
}

void Manager::on_address_lost(const IpAddress& address) {
  for (const auto& [number, id] : ids_) {
    if (id->local().ip == address) id->report({.type = RDMA_CM_EVENT_ADDR_CHANGE});
  }
}

void Manager::on_peer_gone(wire::Slot slot) {
  waiting_.forget_if(
      [&](const WaitingRoom::Request& request) { return request.back.slot == slot; });
  for (const auto& [number, id] : ids_) {
    if (id->connection().path().slot == slot) ib(*id).on_peer_gone();
  }
}

}  // namespace weft::cm
