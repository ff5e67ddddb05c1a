// What the program asks of a connection.
#include "cm/ib_connection.hpp"
#include "cm/id.hpp"
#include "cm/timing.hpp"
#include "inspect/explain.hpp"

namespace weft::cm {
namespace {

using inspect::refuse;
using wire::CmKind;
using wire::CmMessage;

constexpr std::uint16_t permissive_lid = 0xFFFF;

Status check_room(std::span<const std::byte> private_data, std::size_t room, const char* call) {
  if (private_data.size() <= room) return {};
  return refuse(EINVAL, "{}: the private data has {} bytes, and there is room for {}", call,
                private_data.size(), room);
}

std::uint64_t service_id(rdma_port_space space, std::uint16_t port) {
  return std::uint64_t{space} << 16 | port;
}

void describe_queue_pair(CmMessage& message, const rdma_conn_param& parameters) {
  message.qpn = parameters.qp_num;
  message.responder_resources = parameters.responder_resources;
  message.initiator_depth = parameters.initiator_depth;
  message.flow_control = parameters.flow_control;
  message.rnr_retry_count = std::min(parameters.rnr_retry_count, most_retries);
  message.srq = parameters.srq;
}

void offer_options(CmMessage& message, std::uint32_t vendor, std::uint32_t options) {
  message.vendor = {static_cast<std::uint8_t>(vendor >> 16), static_cast<std::uint8_t>(vendor >> 8),
                    static_cast<std::uint8_t>(vendor)};
  message.vendor_options = options;
}

}  // namespace

Result<std::uint16_t> IbConnection::bind(const SocketAddress& address, Purpose purpose) {
  return id_.manager().bindings().add(id_, address, purpose);
}

void IbConnection::unbind() { id_.manager().bindings().remove(id_); }

Status IbConnection::listen() { return id_.manager().bindings().listen(id_); }

void IbConnection::note_client() { id_.manager().bindings().release_claim(id_); }

Status IbConnection::connect(const rdma_conn_param& parameters) {
  const CmKind kind = is_lookup() ? CmKind::lookup_request : CmKind::request;
  const std::span<const std::byte> private_data = private_data_in(parameters);
  WEFT_CHECK(check_room(private_data, wire::private_data_size(kind) - wire::CmAddresses::size,
                        "rdma_connect"));

  verbs::Device& device = id_.manager().device();
  transaction_ = device.random.next64();
  own_qpn_ = parameters.qp_num;
  terms_.receive_psn = device.random.next() & wire::mask24;
  terms_.responder_resources = parameters.responder_resources;
  terms_.retry_count = std::min(parameters.retry_count, most_retries);
  terms_.ack_timeout = id_.options().ack_timeout.value_or(timing::ack_timeout);

  CmMessage request = make(kind);
  wire::CmAddresses{id_.local(), id_.remote().ip}.store(request);
  std::copy(private_data.begin(), private_data.end(),
            request.private_data.begin() + wire::CmAddresses::size);
  describe_queue_pair(request, parameters);
  peer_is_patient_ = request.rnr_retry_count == most_retries;
  request.service_id = service_id(id_.space(), id_.remote().port);
  if (!is_lookup()) offer_options(request, own_options_.vendor_id, own_options_.options);
  request.psn = terms_.receive_psn;
  request.remote_timeout = request.local_timeout = timing::response_timeout;
  request.cm_retries = timing::retries;
  request.transport = id_.type() == IBV_QPT_UC ? 1 : 0;
  request.retry_count = terms_.retry_count;
  if (id_.type() == IBV_QPT_XRC_SEND) {
    request.transport = 3;
    request.extended_transport = 1;
    // It receives no requests.
    request.responder_resources = request.retry_count = request.rnr_retry_count = request.srq = 0;
  }
  request.mtu = path_.mtu;
  request.sender_lid = device.infiniband ? id_.port().lid : permissive_lid;
  request.receiver_lid = device.infiniband ? path_.route.lid : permissive_lid;
  request.sender_gid = path_.route.source;
  request.receiver_gid = path_.route.destination;
  request.traffic_class = path_.route.traffic_class;
  request.hop_limit = path_.route.hop_limit;
  request.ack_timeout = terms_.ack_timeout;

  find_listener();
  WEFT_CHECK(id_.manager().network().prepare(path_));
  send_until_answered(request, State::request_sent);
  return {};
}

void IbConnection::find_listener() {
  Network& network = id_.manager().network();
  if (network.uses_local_link(path_.route)) {
    // With no listener anywhere, this process is as good as any to say so.
    path_.slot = network.find_listener(wire::name_of_port_space(id_.space()), id_.remote())
                     .value_or(id_.manager().device().slot);
  }
}

Status IbConnection::check_accept(const rdma_conn_param& parameters) const {
  if (state_ != State::request_received) return refuse_without_request("rdma_accept");
  return check_room(private_data_in(parameters),
                    wire::private_data_size(is_lookup() ? CmKind::lookup_reply : CmKind::reply),
                    "rdma_accept");
}

Status IbConnection::accept(const rdma_conn_param& parameters) {
  WEFT_CHECK(check_accept(parameters));
  WEFT_CHECK(id_.manager().network().prepare(path_));
  CmMessage reply =
      make(is_lookup() ? CmKind::lookup_reply : CmKind::reply, private_data_in(parameters));
  describe_queue_pair(reply, parameters);
  peer_is_patient_ = reply.rnr_retry_count == most_retries;
  if (is_lookup()) {
    reply.service_id = service_id(id_.space(), id_.local().port);
    reply.qkey = RDMA_UDP_QKEY;
    enter(State::closed);
    send(reply);
    return {};
  }
  own_qpn_ = parameters.qp_num;
  terms_.responder_resources = parameters.responder_resources;
  terms_.initiator_depth = parameters.initiator_depth;
  // As librdmacm does, a reply answers for the vendor that the request named.
  offer_options(reply, peer_options_.vendor_id, own_options_.options);
  reply.psn = terms_.receive_psn;
  if (id_.type() == IBV_QPT_XRC_RECV) {
    reply.xrc_target = std::exchange(reply.qpn, 0);
    reply.initiator_depth = reply.flow_control = 0;
    reply.srq = 1;
  }
  reply.ack_timeout = verbs::limits::ack_delay;
  send_until_answered(reply, State::reply_sent);
  return {};
}

Status IbConnection::confirm() {
  if (state_ != State::reply_received) return fail(EINVAL);
  enter(State::established);
  send(make(CmKind::ready));
  return {};
}

Status IbConnection::reject(std::span<const std::byte> private_data, std::uint16_t reason) {
  if (state_ != State::request_received && state_ != State::reply_received &&
      state_ != State::reply_sent) {
    // No program can know that the peer has just withdrawn its request.
    return passive_ && state_ == State::closed ? fail(EINVAL)
                                               : refuse_without_request("rdma_reject");
  }
  const CmKind kind = is_lookup() ? CmKind::lookup_reply : CmKind::reject;
  WEFT_CHECK(check_room(private_data, wire::private_data_size(kind), "rdma_reject"));
  CmMessage message = make(kind, private_data);
  message.service_id = service_id(id_.space(), id_.local().port);
  message.about = subject_of_reject();
  message.reason = is_lookup() ? std::uint16_t{wire::lookup_rejected} : reason;
  enter(State::closed);
  send(message);
  return {};
}

Status IbConnection::assume_established() {
  if (state_ == State::established) return fail(EISCONN);
  if (state_ != State::reply_sent) return fail(EINVAL);
  enter(State::established);
  report(RDMA_CM_EVENT_ESTABLISHED);
  return {};
}

Status IbConnection::disconnect() {
  if (state_ == State::unused) return fail(EINVAL);
  if (state_ == State::established) {
    transaction_ = id_.manager().device().random.next64();
    CmMessage request = make(CmKind::disconnect_request);
    request.qpn = terms_.remote_qpn;
    send_until_answered(request, State::disconnect_sent);
  } else if (state_ == State::disconnect_received) {
    enter(State::time_wait);
    send(make(CmKind::disconnect_reply));
  }
  return {};
}

std::optional<CmMessage> IbConnection::farewell() const {
  if (is_lookup() || state_ == State::unused || state_ >= State::time_wait) return std::nullopt;
  if (state_ == State::disconnect_received) return make(CmKind::disconnect_reply);
  CmMessage message =
      make(state_ < State::established ? CmKind::reject : CmKind::disconnect_request);
  message.qpn = terms_.remote_qpn;
  message.about = subject_of_reject();
  message.reason = state_ == State::request_sent ? wire::reject_timeout : wire::reject_by_program;
  return message;
}

CmMessage::About IbConnection::subject_of_reject() const {
  if (state_ == State::request_received) return CmMessage::about_request;
  return state_ == State::reply_received ? CmMessage::about_reply : CmMessage::about_other;
}

void IbConnection::renew_will() {
  const std::optional<CmMessage> message = path_.slot ? std::nullopt : farewell();
  if (!message) return will_.clear();
  id_.manager().network().entrust(will_, {*message, queue_pair(), peer_is_patient_}, path_);
}

void IbConnection::abandon() {
  if (state_ == State::request_sent && !is_lookup()) {
    send(*farewell());
  } else if (state_ == State::request_received || state_ == State::reply_received ||
             state_ == State::reply_sent) {
    (void)reject({}, wire::reject_by_program);
  } else {
    (void)disconnect();
  }
  use(std::nullopt);
}

Result<int> IbConnection::queue_pair_attributes(ibv_qp_attr& attributes) const {
  const ibv_qp_state state = attributes.qp_state;
  const bool requests = id_.type() == IBV_QPT_RC || id_.type() == IBV_QPT_XRC_SEND;
  const bool responds = id_.type() == IBV_QPT_RC || id_.type() == IBV_QPT_XRC_RECV;
  attributes = {.qp_state = state, .port_num = verbs::port_number};
  if (is_lookup()) {
    attributes.qkey = RDMA_UDP_QKEY;
    return IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
  }
  if (state == IBV_QPS_INIT) {
    if (state_ != State::unused) attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    if (terms_.responder_resources != 0)
      attributes.qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
    return IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  }
  if (state_ < State::request_received || state_ > State::established ||
      (state != IBV_QPS_RTR && state != IBV_QPS_RTS)) {
    return fail(EINVAL);
  }
  if (state == IBV_QPS_RTR) {
    attributes.ah_attr = address_of(path_.route);
    attributes.path_mtu = path_.mtu;
    attributes.dest_qp_num = terms_.remote_qpn;
    attributes.rq_psn = terms_.receive_psn;
    attributes.max_dest_rd_atomic = terms_.responder_resources;
    return IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
           (responds ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
  }
  attributes.sq_psn = terms_.send_psn;
  attributes.timeout = id_.options().ack_timeout.value_or(terms_.ack_timeout);
  attributes.retry_cnt = terms_.retry_count;
  attributes.rnr_retry = terms_.rnr_retry_count;
  attributes.max_rd_atomic = terms_.initiator_depth;
  return IBV_QP_STATE | IBV_QP_SQ_PSN | (requests || responds ? IBV_QP_TIMEOUT : 0) |
         (requests ? IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC : 0);
}

}  // namespace weft::cm
