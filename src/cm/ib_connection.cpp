// What the peer's messages and the timer do to a connection.
#include "cm/ib_connection.hpp"

#include "cm/id.hpp"
#include "cm/timing.hpp"
#include "inspect/explain.hpp"

namespace weft::cm {
namespace {

using wire::CmKind;
using wire::CmMessage;

/// As on hardware, the program gets the whole field, whatever length the sender gave.
std::vector<std::byte> private_data_of(const CmMessage& message) {
  const bool opening = message.kind == CmKind::request || message.kind == CmKind::lookup_request;
  const std::byte* const start = message.private_data.data();
  return {start + (opening ? wire::CmAddresses::size : 0),
          start + wire::private_data_size(message.kind)};
}

}  // namespace

IbConnection::IbConnection(Id& id)
    : Connection(id),
      timer_(id.manager().timers(), [this] { on_timer(); }),
      overdue_(id.manager().timers(), [this] { explain_wait(); }) {}

bool IbConnection::is_lookup() const { return id_.type() == IBV_QPT_UD; }

CmMessage IbConnection::make(CmKind kind, std::span<const std::byte> private_data) const {
  CmMessage message{.kind = kind,
                    .transaction = transaction_,
                    .sender_id = id_.number(),
                    .receiver_id = remote_id_,
                    .guid = id_.port().guid};
  std::copy(private_data.begin(), private_data.end(), message.private_data.begin());
  return message;
}

void IbConnection::send(const CmMessage& message) {
  last_sent_ = message;
  id_.manager().network().send(message, path_);
}

void IbConnection::send_until_answered(const CmMessage& message, State state) {
  enter(state);
  retries_left_ = timing::retries;
  overdue_.start(timing::unexplained_wait);
  timer_.start(wire::timeout_for(timing::response_timeout));
  send(message);
}

void IbConnection::enter(State state) {
  state_ = state;
  awaiting_listener_ = false;
  peer_has_it_ = false;
  timer_.cancel();
  overdue_.cancel();
  if (state == State::time_wait) timer_.start(wire::timeout_for(timing::time_wait));
  use(state <= State::disconnect_sent ? path_.slot : std::nullopt);
  renew_will();
}

void IbConnection::use(std::optional<wire::Slot> slot) {
  if (slot == used_) return;
  Network& network = id_.manager().network();
  if (slot) network.count_users(*slot, 1);
  if (used_) network.count_users(*used_, -1);
  used_ = slot;
}

void IbConnection::report(rdma_cm_event_type type, int status, const CmMessage* carrying) {
  id_.report({.type = type,
              .status = status,
              .private_data =
                  carrying != nullptr ? private_data_of(*carrying) : std::vector<std::byte>{}});
}

// Each side's initiator depth is the other's responder resources.
Event IbConnection::agree(const CmMessage& offer, rdma_cm_event_type type) {
  remote_id_ = offer.sender_id;
  terms_.remote_qpn = id_.type() == IBV_QPT_XRC_SEND ? offer.xrc_target : offer.qpn;
  terms_.send_psn = offer.psn;
  terms_.responder_resources = offer.initiator_depth;
  terms_.initiator_depth = offer.responder_resources;
  terms_.rnr_retry_count = offer.rnr_retry_count;
  const auto [high, middle, low] = offer.vendor;
  peer_options_ = {.vendor_id = static_cast<std::uint32_t>(high << 16 | middle << 8 | low),
                   .options = offer.vendor_options};
  renew_will();
  return {.type = type,
          .connection = {.responder_resources = offer.initiator_depth,
                         .initiator_depth = offer.responder_resources,
                         .flow_control = offer.flow_control,
                         .retry_count = offer.retry_count,
                         .rnr_retry_count = offer.rnr_retry_count,
                         .srq = offer.srq,
                         .qp_num = terms_.remote_qpn},
          .private_data = private_data_of(offer)};
}

Event IbConnection::on_request(const CmMessage& request, const Path& back) {
  passive_ = true;
  transaction_ = request.transaction;
  path_ = back;
  enter(State::request_received);
  // So that the caller's death is noticed. If this fails, rdma_accept says so.
  if (path_.slot) (void)id_.manager().network().prepare(path_);
  if (!is_lookup()) {
    path_.mtu = static_cast<ibv_mtu>(request.mtu);
    path_.route.traffic_class = request.traffic_class;
    path_.route.flow_label = request.flow_label;
  }
  terms_.receive_psn = id_.manager().device().random.next() & wire::mask24;
  terms_.retry_count = request.retry_count;
  terms_.ack_timeout = request.ack_timeout;
  return agree(request, RDMA_CM_EVENT_CONNECT_REQUEST);
}

bool IbConnection::is_from_peer(const CmMessage& message, const wire::Route& route) const {
  return state_ != State::unused && route.source == path_.route.destination &&
         (message.kind == CmKind::lookup_reply) == is_lookup() &&
         (state_ == State::request_sent || message.sender_id == remote_id_);
}

void IbConnection::on_message(const CmMessage& message) {
  switch (message.kind) {
    case CmKind::request:
    case CmKind::lookup_request:
      return on_repeated_request();
    case CmKind::receipt:
      if (state_ == State::request_sent || state_ == State::reply_sent) {
        peer_has_it_ = true;
        timer_.start(wire::timeout_for(std::min(message.remote_timeout, timing::receipt_timeout)));
      }
      return;
    case CmKind::reply:
      return on_reply(message);
    case CmKind::lookup_reply:
      return on_lookup_reply(message);
    case CmKind::ready:
      (void)assume_established();
      return;
    case CmKind::reject:
      return on_reject(message);
    case CmKind::disconnect_request:
      return on_disconnect_request(message);
    case CmKind::disconnect_reply:
      if (state_ != State::disconnect_sent) return;
      enter(State::time_wait);
      return report(RDMA_CM_EVENT_DISCONNECTED);
  }
}

void IbConnection::on_repeated_request() {
  if (state_ == State::request_received && !is_lookup()) {
    CmMessage receipt = make(CmKind::receipt);
    receipt.about = CmMessage::about_request;
    receipt.remote_timeout = timing::receipt_timeout;
    send(receipt);
  } else if (last_sent_ && (state_ == State::reply_sent || state_ == State::closed)) {
    send(*last_sent_);
  }
}

void IbConnection::on_reply(const CmMessage& reply) {
  if (state_ == State::request_sent) {
    enter(State::reply_received);
    id_.report(agree(reply, RDMA_CM_EVENT_CONNECT_RESPONSE));
  } else if (state_ == State::established && !passive_) {
    send(make(CmKind::ready));
  } else if (state_ == State::reply_received) {
    CmMessage receipt = make(CmKind::receipt);
    receipt.about = CmMessage::about_reply;
    receipt.remote_timeout = timing::receipt_timeout;
    send(receipt);
  }
}

void IbConnection::on_lookup_reply(const CmMessage& reply) {
  if (state_ != State::request_sent) return;
  if (reply.reason == wire::lookup_unsupported && await_listener()) return;
  enter(State::closed);
  if (reply.reason == wire::lookup_unsupported) {
    inspect::explain("rdma_connect: nothing listens on {} in the UDP port space",
                     id_.remote().to_string());
  }
  if (reply.reason != wire::lookup_found)
    return report(RDMA_CM_EVENT_UNREACHABLE, reply.reason, &reply);
  id_.report(
      {.type = RDMA_CM_EVENT_ESTABLISHED,
       .datagram = {.ah_attr = address_of(path_.route), .qp_num = reply.qpn, .qkey = reply.qkey},
       .private_data = private_data_of(reply)});
}

void IbConnection::note_room_in_backlog() { id_.manager().admit_waiting(id_); }

bool IbConnection::await_listener() {
  if (awaiting_listener_) return true;
  if (!timing::lengthen_listener_pause(listener_pause_)) return false;
  awaiting_listener_ = true;
  timer_.start(listener_pause_);
  return true;
}

void IbConnection::on_reject(const CmMessage& reject) {
  if (state_ == State::unused || state_ > State::disconnect_sent) return;
  if (reject.reason == wire::reject_invalid_mtu) {
    // It may answer a repeat of a request that has been replaced since.
    if (reject.transaction != transaction_) return;
    if (state_ == State::request_sent && path_.mtu > IBV_MTU_256) return request_smaller_mtu();
  }
  if (reject.reason == wire::reject_no_listener && state_ == State::request_sent) {
    if (await_listener()) return;
    inspect::explain("rdma_connect was rejected with status 8: nothing listens on {}{}",
                     id_.remote().to_string(), path_.slot ? " on this fabric" : "");
  }
  enter(State::closed);
  last_sent_.reset();
  report(RDMA_CM_EVENT_REJECTED, reject.reason, &reject);
}

void IbConnection::request_smaller_mtu() {
  path_.mtu = static_cast<ibv_mtu>(path_.mtu - 1);
  CmMessage request = *last_sent_;
  request.mtu = path_.mtu;
  request.transaction = ++transaction_;
  send_until_answered(request, State::request_sent);
}

void IbConnection::on_disconnect_request(const CmMessage& request) {
  if (request.qpn != own_qpn_) return;
  transaction_ = request.transaction;
  if (state_ == State::time_wait || state_ == State::closed)
    return send(make(CmKind::disconnect_reply));
  if (state_ == State::established || state_ == State::reply_sent ||
      state_ == State::reply_received) {
    // The reply goes when the program disconnects too, or destroys the id.
    enter(State::disconnect_received);
    report(RDMA_CM_EVENT_DISCONNECTED);
  } else if (state_ == State::disconnect_sent) {
    enter(State::time_wait);
    send(make(CmKind::disconnect_reply));
    report(RDMA_CM_EVENT_DISCONNECTED);
  }
}

void IbConnection::on_peer_gone() {
  if (is_lookup())
    return on_lookup_reply({.kind = CmKind::lookup_reply, .reason = wire::lookup_rejected});
  if (state_ == State::established || state_ == State::disconnect_sent) {
    return on_disconnect_request({.kind = CmKind::disconnect_request, .qpn = own_qpn_});
  }
  on_reject({.kind = CmKind::reject,
             .reason = state_ == State::request_received ? wire::reject_timeout
                                                         : wire::reject_by_program});
}

void IbConnection::explain_wait() const {
  const bool connects = state_ == State::request_sent;
  const char* const call = connects                      ? "rdma_connect"
                           : state_ == State::reply_sent ? "rdma_accept"
                                                         : "rdma_disconnect";
  const char* const duty = connects ? "call rdma_accept or rdma_reject"
                           : state_ == State::reply_sent
                               ? "call rdma_establish if it made its own queue pair"
                               : "call rdma_disconnect or destroy its id";
  inspect::explain(
      "{} has had no answer from {} for {} s: {}its program must read the event with "
      "rdma_get_cm_event, and then {}",
      call, id_.remote().to_string(), timing::unexplained_wait.count(),
      peer_has_it_ ? ""
      : path_.slot ? "unless it is stopped or its backlog is full, "
                   : "unless UDP port 4791 is blocked either way, ",
      duty);
}

void IbConnection::on_timer() {
  if (awaiting_listener_) {
    find_listener();
    return send_until_answered(*last_sent_, State::request_sent);
  }
  if (state_ == State::time_wait) {
    enter(State::closed);
    last_sent_.reset();
    return report(RDMA_CM_EVENT_TIMEWAIT_EXIT);
  }
  if (retries_left_-- > 0) {
    timer_.start(wire::timeout_for(timing::response_timeout));
    if (!id_.manager().network().is_backed_up(path_)) send(*last_sent_);
    return;
  }
  if (state_ == State::disconnect_sent) {
    enter(State::time_wait);
    return report(RDMA_CM_EVENT_DISCONNECTED, -ETIMEDOUT);
  }
  inspect::explain("rdma_cm gave up on {}: no answer after {} retries", id_.remote().to_string(),
                   timing::retries);
  enter(State::closed);
  last_sent_.reset();
  report(RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
}

}  // namespace weft::cm
