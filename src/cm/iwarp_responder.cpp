// The end of an iWARP connection that listens and answers.
#include "base/reserve.hpp"
#include "cm/id.hpp"
#include "cm/iwarp_connection.hpp"
#include "cm/timing.hpp"
#include "inspect/explain.hpp"

namespace weft::cm {

using link::tcp::Transcript;
namespace iwarp = transport::iwarp;

Status IwarpConnection::listen() {
  if (const Status listening = link::tcp::start_listening(socket_); !listening) {
    return inspect::refuse(listening.error().value, "rdma_listen on TCP {}: {}",
                           id_.local().to_string(), errno_text(listening.error().value));
  }
  listener_ = std::make_unique<link::tcp::Listener>(
      streams_.control.reactor, std::move(socket_),
      [this](link::tcp::Caller caller, wire::MpaFrame request) {
        on_request(std::move(caller), std::move(request));
      });
  return listener_->resume();
}

void IwarpConnection::note_room_in_backlog() {
  if (const Status resumed = listener_->resume(); !resumed) {
    inspect::explain("the listener on {} takes no more requests: {}", id_.local().to_string(),
                     errno_text(resumed.error().value));
  }
}

void IwarpConnection::on_request(link::tcp::Caller caller, wire::MpaFrame request) {
  Manager& manager = id_.manager();
  const Result<std::uint8_t> device = manager.network().device_for(caller.local.ip);
  if (!device || manager.device().ports[*device].cut) return;
  if (reserve::is_low()) {
    return inspect::explain("a caller from {} was dropped: the process is out of memory",
                            caller.remote.to_string());
  }
  std::shared_ptr<Transcript> transcript = begin_transcript(caller.local, caller.remote);
  if (transcript) transcript->add_request(Transcript::Way::in, wire::encode(request));
  if (const auto objection = iwarp::objection_to(request)) {
    inspect::explain("a caller from {} was rejected: {}", caller.remote.to_string(), *objection);
    std::vector<std::byte> refusal = wire::encode(iwarp::reject_request(request));
    if (transcript) transcript->add_reply(Transcript::Way::out, refusal);
    return streams_.farewells.add(std::move(caller.socket), std::move(refusal));
  }
  Id& id = manager.create(id_.channel(), id_.space(), IBV_QPT_RC);
  id.adopt_request(id_, caller.local, caller.remote);
  auto& passive = static_cast<IwarpConnection&>(id.connection());
  passive.path_ = manager.network().path_between(caller.local.ip, caller.remote.ip);
  passive.state_ = State::request_received;
  passive.socket_ = std::move(caller.socket);
  passive.transcript_ = std::move(transcript);
  passive.request_ = std::move(request);
  id.announce_request(id_, {.type = RDMA_CM_EVENT_CONNECT_REQUEST,
                            .connection = passive.depths(),
                            .private_data = std::move(passive.request_.private_data)});
  if (id_.backlog_full()) listener_->pause();
}

Status IwarpConnection::check_accept(const rdma_conn_param& parameters) const {
  if (state_ != State::request_received) return refuse_without_request("rdma_accept");
  return prepare_for(parameters.qp_num, "rdma_accept");
}

Status IwarpConnection::accept(const rdma_conn_param& parameters) {
  WEFT_CHECK(check_accept(parameters));
  auto [reply, terms] =
      iwarp::accept_request(request_, streams_.control.settings,
                            {parameters.responder_resources, parameters.initiator_depth});
  const std::span<const std::byte> private_data = private_data_in(parameters);
  reply.private_data.assign(private_data.begin(), private_data.end());
  const std::vector<std::byte> bytes = wire::encode(reply);

  state_ = State::closed;
  Descriptor socket = std::move(socket_);
  link::tcp::set_type_of_service(socket, id_.options().type_of_service);
  const auto given_up = [this] {
    return inspect::refuse(ECONNRESET, "rdma_accept: {} has given up", id_.remote().to_string());
  };
  if (link::tcp::peer_has_closed(socket)) return given_up();
  if (transcript_) transcript_->add_reply(Transcript::Way::out, bytes);
  // A new socket has room for the frame, so only a peer that has left can fail this.
  if (const auto count = link::tcp::send(socket, bytes); !count || *count != bytes.size())
    return given_up();
  qp_number_ = parameters.qp_num;
  own_depths_ = terms.depths;
  WEFT_CHECK(start_endpoint(std::move(socket), terms, "rdma_accept"));
  state_ = State::awaiting_opening;
  if (terms.opening != iwarp::Terms::Opening::none) {
    timer_.start(timing::mpa_patience);
  } else {
    establish();
    timer_.start(timing::wait_for_first_frame);
  }
  return {};
}

void IwarpConnection::establish() {
  timer_.cancel();
  if (state_ != State::awaiting_opening) return;
  state_ = State::established;
  id_.report({.type = RDMA_CM_EVENT_ESTABLISHED,
              .connection = {.responder_resources = own_depths_.inbound,
                             .initiator_depth = own_depths_.outbound}});
}

Status IwarpConnection::reject(std::span<const std::byte> private_data, std::uint16_t /*reason*/) {
  if (state_ != State::request_received) return refuse_without_request("rdma_reject");
  wire::MpaFrame reply = iwarp::reject_request(request_);
  reply.private_data.assign(private_data.begin(), private_data.end());
  if (transcript_) transcript_->add_reply(Transcript::Way::out, wire::encode(reply));
  // siw drops the private data if the end of the stream arrives along with it.
  streams_.farewells.add(std::move(socket_), wire::encode(reply),
                         link::tcp::Farewells::First::peer_closes);
  state_ = State::closed;
  return {};
}

}  // namespace weft::cm
