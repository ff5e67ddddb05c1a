// What both ends of an iWARP connection do.
#include "cm/iwarp_connection.hpp"

#include "cm/id.hpp"
#include "cm/timing.hpp"
#include "inspect/explain.hpp"
#include "verbs/names.hpp"

namespace weft::cm {

using inspect::refuse;
namespace iwarp = transport::iwarp;

IwarpConnection::IwarpConnection(Id& id, Streams& streams)
    : Connection(id), streams_(streams), timer_(id.manager().timers(), [this] { on_timer(); }) {}

Result<std::uint16_t> IwarpConnection::bind(const SocketAddress& address, Purpose /*purpose*/) {
  if (id_.type() != IBV_QPT_RC) {
    return refuse(EOPNOTSUPP,
                  "rdma_cm on iWARP has reliable connections only; use RDMA_PS_TCP, or another "
                  "--wire");
  }
  Result<Descriptor> socket =
      link::tcp::open_bound(address, id_.options().only_family, id_.options().reuse_address);
  if (!socket) {
    return refuse(socket.error().value,
                  "rdma_cm cannot bind {}: {}. On iWARP each id is a TCP socket on its port",
                  address.to_string(), errno_text(socket.error().value));
  }
  WEFT_TRY(bound, ip_socket::local_address(*socket));
  socket_ = std::move(*socket);
  return bound.port;
}

rdma_conn_param IwarpConnection::depths() const {
  const iwarp::Depths depths = iwarp::depths_to_match(request_);
  return {.responder_resources = depths.inbound, .initiator_depth = depths.outbound};
}

Result<verbs::QueuePair*> IwarpConnection::unconnected_queue_pair(std::uint32_t number,
                                                                  const char* call) const {
  verbs::QueuePair* const qp = id_.manager().device().queue_pairs.find({number});
  if (qp == nullptr) return refuse(EINVAL, "{}: this process has no QP {:#x}", call, number);
  const Hold held(qp->engine().mutex());
  if (qp->state() > IBV_QPS_RTR) {
    return refuse(EINVAL, "{}: QP {:#x} is in {}, and cannot take a connection", call, number,
                  verbs::name_of(qp->state()));
  }
  return qp;
}

Status IwarpConnection::prepare_for(std::uint32_t number, const char* call) const {
  WEFT_TRY(qp, unconnected_queue_pair(number, call));
  const Hold held(qp->engine().mutex());
  return streams_.link_of(qp->engine()).open();
}

Status IwarpConnection::start_endpoint(Descriptor socket, const iwarp::Terms& terms,
                                       const char* call) {
  WEFT_TRY(qp, unconnected_queue_pair(qp_number_, call));
  const int number = socket.number();
  const verbs::Visit visit(qp->engine());
  link::tcp::Link& link = streams_.link_of(qp->engine());
  WEFT_CHECK(link.open());
  WEFT_TRY(stream, link.adopt(std::move(socket)));
  engine_ = &qp->engine();
  auto tap = std::make_unique<link::tcp::Tap>(link.host(), std::move(stream), number, qp_number_,
                                              transcript_);
  tap_ = tap.get();
  auto endpoint = std::make_unique<iwarp::Endpoint>(*qp, std::move(tap), terms, link.workspace(),
                                                    static_cast<Owner&>(*this));
  endpoint_ = endpoint.get();
  qp->take_connection(std::move(endpoint), id_.remote().ip, terms.depths.outbound,
                      terms.depths.inbound);
  return {};
}

std::shared_ptr<link::tcp::Transcript> IwarpConnection::begin_transcript(
    const SocketAddress& local, const SocketAddress& remote) const {
  const auto& begin = streams_.control.instruments.begin_transcript;
  return begin ? begin(local, remote) : nullptr;
}

const char* IwarpConnection::phase() const {
  if (state_ == State::established) return "established";
  return state_ == State::closed ? "disconnected" : "connecting";
}

bool IwarpConnection::reset(std::uint32_t qp) {
  return (qp == 0 || qp == qp_number_) &&
         with_endpoint([this](iwarp::Endpoint&) { tap_->reset(); });
}

bool IwarpConnection::with_endpoint(const std::function<void(iwarp::Endpoint&)>& act) {
  if (engine_ == nullptr) return false;
  const verbs::Visit visit(*engine_);
  if (endpoint_ == nullptr) return false;
  act(*endpoint_);
  return true;
}

void IwarpConnection::on_timer() {
  if (state_ == State::calling) {
    call();
  } else if (state_ == State::established) {
    with_endpoint(&iwarp::Endpoint::stop_waiting);
  } else {
    inspect::explain("rdma_accept gave up on {}: it sent nothing within {} s of the reply",
                     id_.remote().to_string(), timing::mpa_patience.count());
    end(RDMA_CM_EVENT_CONNECT_ERROR, ETIMEDOUT);
    with_endpoint(&iwarp::Endpoint::close);
  }
}

void IwarpConnection::on_first_frame() { leave_word(&IwarpConnection::establish); }

void IwarpConnection::on_closed() {
  endpoint_ = nullptr;
  leave_word(&IwarpConnection::note_closed);
}

void IwarpConnection::note_closed() {
  if (state_ == State::established) end(RDMA_CM_EVENT_DISCONNECTED, 0);
  if (state_ == State::awaiting_opening) end(RDMA_CM_EVENT_CONNECT_ERROR, ECONNRESET);
}

void IwarpConnection::leave_word(void (IwarpConnection::*action)()) noexcept try {
  streams_.control.reactor.defer([&manager = id_.manager(), number = id_.number(), action] {
    if (Id* const id = manager.find(number))
      (static_cast<IwarpConnection&>(id->connection()).*action)();
  });
} catch (const std::bad_alloc&) {
  // The queue pair's completions still tell the program.
}

void IwarpConnection::end(rdma_cm_event_type type, int error, std::vector<std::byte> private_data) {
  state_ = State::closed;
  timer_.cancel();
  id_.report({.type = type, .status = -error, .private_data = std::move(private_data)});
}

Status IwarpConnection::disconnect() {
  if (state_ == State::unused) return fail(EINVAL);
  with_endpoint(&iwarp::Endpoint::close);
  return {};
}

void IwarpConnection::abandon() {
  if (state_ == State::request_received) (void)reject({}, 0);
  if (state_ == State::calling && greeting_) greeting_->hand_over(streams_.farewells);
  state_ = State::closed;
  (void)disconnect();
}

// RTS is not the program's to set, so that step changes nothing.
Result<int> IwarpConnection::queue_pair_attributes(ibv_qp_attr& attributes) const {
  const ibv_qp_state state = attributes.qp_state;
  attributes = {.qp_state = state, .port_num = verbs::port_number};
  if (state == IBV_QPS_RTS) return IBV_QP_PORT;
  if (state != IBV_QPS_INIT && state != IBV_QPS_RTR) return fail(EINVAL);
  attributes.qp_access_flags = verbs::remote_rights;
  return IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PORT;
}

}  // namespace weft::cm
