// The end of an iWARP connection that calls.
#include "cm/id.hpp"
#include "cm/iwarp_connection.hpp"
#include "cm/timing.hpp"
#include "inspect/explain.hpp"

namespace weft::cm {

using link::tcp::Greeting;
using link::tcp::Transcript;
namespace iwarp = transport::iwarp;

Status IwarpConnection::connect(const rdma_conn_param& parameters) {
  WEFT_CHECK(prepare_for(parameters.qp_num, "rdma_connect"));
  qp_number_ = parameters.qp_num;
  own_depths_ = {parameters.responder_resources, parameters.initiator_depth};
  request_ = iwarp::make_request(streams_.control.settings, own_depths_);
  const std::span<const std::byte> private_data = private_data_in(parameters);
  request_.private_data.assign(private_data.begin(), private_data.end());
  transcript_ = begin_transcript(id_.local(), id_.remote());
  state_ = State::calling;
  call();
  return {};
}

void IwarpConnection::call() {
  if (const Status dialled = dial(); !dialled)
    on_failed_call({dialled.error().value, errno_text(dialled.error().value)});
}

Status IwarpConnection::dial() {
  if (id_.port().cut) return fail(ENETUNREACH);
  // A socket that was refused cannot call again.
  if (!socket_) {
    WEFT_TRY(fresh, link::tcp::open_bound(id_.local(), id_.options().only_family, true));
    socket_ = std::move(fresh);
  }
  Descriptor socket = std::move(socket_);
  link::tcp::set_type_of_service(socket, id_.options().type_of_service);
  WEFT_CHECK(link::tcp::start_connecting(socket, id_.remote()));
  greeting_ = std::make_unique<Greeting>(
      streams_.control.reactor, std::move(socket), timing::mpa_patience,
      [this](Greeting::Outcome outcome) { on_reply(std::move(outcome)); });
  return greeting_->await_reply_to(request_);
}

void IwarpConnection::on_failed_call(const Greeting::Mishap& mishap) {
  greeting_.reset();
  const bool refused = mishap.error == ECONNREFUSED;
  if (refused && timing::lengthen_listener_pause(listener_pause_))
    return timer_.start(listener_pause_);
  const bool reset = mishap.error == ECONNRESET;
  inspect::explain("rdma_connect to {} failed: {}{}", id_.remote().to_string(),
                   refused ? "nothing listens on that TCP port" : mishap.cause,
                   refused ? "; the server must use iWARP too"
                   : reset && request_.revision != 1
                       ? "; if it has only MPA revision 1, try --mpa 1"
                       : "");
  const bool unreachable =
      mishap.error == ETIMEDOUT || mishap.error == EHOSTUNREACH || mishap.error == ENETUNREACH;
  end(refused || reset ? RDMA_CM_EVENT_REJECTED
      : unreachable    ? RDMA_CM_EVENT_UNREACHABLE
                       : RDMA_CM_EVENT_CONNECT_ERROR,
      mishap.error);
}

void IwarpConnection::on_reply(Greeting::Outcome outcome) {
  const bool was_heard =
      outcome || outcome.error().error == ECONNRESET || outcome.error().error == EPROTO;
  if (transcript_ && was_heard)
    transcript_->add_request(Transcript::Way::out, wire::encode(request_));
  if (transcript_ && outcome) transcript_->add_reply(Transcript::Way::in, wire::encode(*outcome));
  if (!outcome) return on_failed_call(outcome.error());
  Descriptor socket = greeting_->take_socket();
  greeting_.reset();
  wire::MpaFrame& reply = *outcome;
  if (reply.rejected) {
    reply.private_data.resize(std::min(reply.private_data.size(), iwarp::most_private_data));
    return end(RDMA_CM_EVENT_REJECTED, ECONNREFUSED, std::move(reply.private_data));
  }
  const auto terms = iwarp::conclude(request_, reply, own_depths_);
  if (!terms) {
    if (const auto code = terms.error().code) {
      streams_.farewells.add(std::move(socket),
                             wire::encode_frame({*code}, request_.crc || reply.crc));
    }
    return on_failed_call({EPROTO, terms.error().cause});
  }
  if (const Status started = start_endpoint(std::move(socket), *terms, "rdma_connect"); !started)
    return end(RDMA_CM_EVENT_CONNECT_ERROR, started.error().value);
  state_ = State::established;
  id_.report({.type = RDMA_CM_EVENT_ESTABLISHED,
              .connection = {.responder_resources = terms->depths.inbound,
                             .initiator_depth = terms->depths.outbound},
              .private_data = std::move(reply.private_data)});
  with_endpoint(&iwarp::Endpoint::stop_waiting);
}

}  // namespace weft::cm
