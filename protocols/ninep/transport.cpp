#include "protocols/ninep/transport.hpp"

namespace weft::ninep {
namespace {

constexpr std::uint32_t send_depth = 8;

ConnectionOptions connection_options() {
  // A server has one more receive, for the first Tversion. One more request is for a probe.
  return {.queues = {.send_depth = send_depth + 1, .receive_depth = receive_depth + 1, .parts = 1},
          .receive_size = 0};
}

}  // namespace

Result<Transport> Transport::connect(const Address& server, const ClientOptions& client) {
  ConnectionOptions options = connection_options();
  options.source = client.source;
  WEFT_TRY(link, Connection::prepare(server, options));
  WEFT_CHECK(link.start());
  return Transport(std::move(link), true);
}

Result<Transport> Transport::accept(Request request) {
  // The client's retry count binds both sides, and Linux asks for 0. The first timeout would end
  // the mount, so it must not come from a client that is merely slow, or from a probe that meets
  // a passing outage. This is about as long as TCP's keep-alive goes on asking.
  ConnectionOptions options = connection_options();
  options.ack_timeout = std::chrono::minutes(9);
  WEFT_TRY(link, std::move(request).prepare(options));
  WEFT_TRY(first, link.allocate(largest_version_message));
  WEFT_CHECK(link.receive(std::move(first)));
  WEFT_CHECK(link.start());
  return Transport(std::move(link), false);
}

void Transport::check(const Status& outcome) {
  if (outcome || !status_) return;
  status_ = outcome;
  link_.disconnect();
}

void Transport::process() {
  const auto handle = [this](Completion& done) {
    if (status_) check(on_completion(done));
  };
  check(link_.completions().dispatch(handle).status());
}

Status Transport::on_completion(Completion& done) {
  if (done.operation() == Operation::closed) return done.status();
  if (!done) return {};
  if (done.operation() == Operation::send) --sends_in_flight_;
  if (done.operation() == Operation::write) probing_ = false;
  if (done.operation() == Operation::written) return fail("9P", EPROTO, "the peer sent a WRITE");
  if (done.operation() != Operation::receive) return {};
  WEFT_CHECK(follow(done.buffer(), !is_client_));
  inbox_.push_back(std::move(done.buffer()));
  return {};
}

Status Transport::follow(Buffer& message, bool is_request) {
  if (!is_request) return conversation_.on_reply(message.bytes());
  WEFT_CHECK(conversation_.on_request(message.bytes()));
  if (receives_) return {};
  WEFT_TRY(sends, link_.domain().create_pool(send_depth, conversation_.buffer_size()));
  WEFT_TRY(receives, link_.domain().create_pool(receive_depth, conversation_.buffer_size()));
  sends_ = std::move(sends);
  receives_ = std::move(receives);
  return post_receives();
}

Status Transport::post_receives() {
  while (Result<Buffer> buffer = receives_->take()) WEFT_CHECK(link_.receive(std::move(*buffer)));
  return {};
}

void Transport::pop() {
  inbox_.pop_front();
  if (status_) check(post_receives());
}

bool Transport::may_send() const {
  if (!status_ || link_.state() != Connection::State::established) return false;
  if (sends_in_flight_ == send_depth) return false;
  // Until it has answered Tversion, a server may have no other receive.
  return !is_client_ ||
         (unanswered() + inbox_.size() < receive_depth && !conversation_.is_negotiating());
}

Result<Buffer> Transport::prepare(const Header& header) {
  if (!may_send()) return fail("Transport::prepare", EAGAIN);
  WEFT_CHECK(conversation_.admit(header));
  WEFT_TRY(buffer, sends_ ? sends_->take() : link_.allocate(header.size));
  WEFT_CHECK(buffer.resize(header.size));
  return std::move(buffer);
}

Status Transport::send(Buffer message) {
  WEFT_CHECK(follow(message, is_client_));
  const Result<Ticket> sent = link_.send(std::move(message));
  // A connection that has just failed gives its own reason, through `closed`.
  if (sent || sent.error().code == ENOTCONN) {
    ++sends_in_flight_;
  } else {
    check(sent.status());
  }
  return {};
}

void Transport::probe() {
  // An idle client finds out with its next request. Until then a probe could only lose the mount.
  if (is_client_ && unanswered() == 0) return;
  // On iWARP the side that accepted must not send first.
  const bool must_wait = !is_client_ && !receives_ && link_.domain().device().capabilities().iwarp;
  if (must_wait || link_.state() != Connection::State::established) return;
  if (std::exchange(probing_, true)) return;
  const Result<Ticket> sent = link_.write({}, {});
  if (!sent && sent.error().code != ENOTCONN) check(sent.status());
}

}  // namespace weft::ninep
