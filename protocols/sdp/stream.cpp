// The beginning and the end of a stream.
#include "weft/sdp/stream.hpp"

namespace weft::sdp {
namespace {

constexpr std::uint32_t send_buffers = 8;
/// Beside the SENDs there can be a READ, the binding of a window and a probe.
constexpr std::uint32_t send_depth = send_buffers + 3;
constexpr std::uint32_t largest_buffer = 16 << 20;
constexpr Error peer_aborted{"SDP", ECONNRESET, "the peer aborted the stream"};

Greeting greeting_of(const StreamOptions& options) {
  return {options.buffers, options.buffer_size};
}

}  // namespace

Stream::Stream(Connection link, Pool send_buffers, const StreamOptions& options)
    : options_(options),
      link_(std::move(link)),
      credits_(options.buffers),
      send_buffers_(std::move(send_buffers)) {}

template <class Prepare>
Result<Stream> Stream::make(const Domain& domain, const StreamOptions& options, Prepare prepare) {
  if (options.buffers < Greeting::fewest_buffers) return fail("SDP", EINVAL, "buffers is below 5");
  if (options.buffer_size < Greeting::smallest_buffer || options.buffer_size > largest_buffer) {
    return fail("SDP", EINVAL, "buffer_size is not from 128 bytes to 16 MiB");
  }
  WEFT_TRY(queue, CompletionQueue::create(domain, {send_depth + options.buffers, options.spin}));
  WEFT_TRY(pool, domain.create_pool(send_buffers, options.buffer_size));
  WEFT_TRY(link, prepare(ConnectionOptions{.timeout = options.timeout,
                                           .queues = {.completions = &queue,
                                                      .send_depth = send_depth,
                                                      .receive_depth = options.buffers,
                                                      .parts = 1},
                                           .receive_size = options.buffer_size,
                                           .source = options.source}));
  return Stream(std::move(link), std::move(pool), options);
}

Result<Stream> Stream::connect(const Address& server, const StreamOptions& options) {
  const bool has_source = options.source && !options.source->is_wildcard();
  WEFT_TRY(domain, Domain::for_address(has_source ? *options.source : server));
  WEFT_TRY(stream, make(domain, options, [&](const ConnectionOptions& how) {
             return Connection::prepare(server, how);
           }));
  const bool ipv6 = server.native()->sa_family == AF_INET6;
  WEFT_CHECK(stream.link_.set_private_data(encode_hello(greeting_of(options), ipv6)));
  WEFT_CHECK(stream.link_.start());
  return std::move(stream);
}

Result<Stream> Stream::accept(Request request, const StreamOptions& options) {
  WEFT_TRY(theirs, parse_greeting(Mid::hello, request.private_data()));
  WEFT_TRY(domain, Domain::create(request.device()));
  WEFT_TRY(stream, make(domain, options, [&](const ConnectionOptions& how) {
             return std::move(request).prepare(how);
           }));
  stream.on_greeting(theirs);
  stream.awaits_first_message_ = domain.device().capabilities().iwarp;
  WEFT_CHECK(stream.link_.set_private_data(encode_hello_ack(greeting_of(options))));
  WEFT_CHECK(stream.link_.start());
  return std::move(stream);
}

void Stream::on_greeting(Greeting theirs) {
  credits_.on_greeting(theirs.buffers);
  message_size_ = std::min(theirs.buffer_size, options_.buffer_size);
}

void Stream::process() {
  check(link_.completions().dispatch([this](Completion& done) { handle(done); }).status());
  decline_offer();
  transmit();
}

void Stream::handle(Completion& done) {
  if (!closed_) check(on_completion(done));
}

Status Stream::on_completion(Completion& done) {
  if (done.operation() == Operation::closed) return on_closed(done.error());
  // A request that fails closes the connection, which then gives the reason.
  if (!done) return {};
  switch (done.operation()) {
    case Operation::connected:
      return on_connected();
    case Operation::receive:
      return on_message(std::move(done.buffer()));
    case Operation::written:
      return violation("the peer sent a WRITE");
    case Operation::send:
      done.buffer() = {};
      --in_flight_;
      return {};
    case Operation::read:
      reading_ = false;
      return {};
    case Operation::write:
      probing_ = false;
      return {};
    default:
      return {};
  }
}

Status Stream::on_connected() {
  established_ = true;
  if (message_size_ != 0) return {};
  WEFT_TRY(theirs, parse_greeting(Mid::hello_ack, link_.peer_private_data()));
  on_greeting(theirs);
  // Lets the other side speak, even if this one has nothing to say.
  owes_update_ = link_.domain().device().capabilities().iwarp;
  return {};
}

Status Stream::on_closed(const Error& reason) {
  if (!peer_ended_ || output_ != Output::ended) {
    return fail(reason.code == ECONNRESET ? peer_aborted : reason);
  }
  // A peer that disconnects after both ends has everything, or it would have sent AbortConn.
  if (reason.code != ECONNRESET && !credits_.is_acknowledged(end_sequence_)) return fail(reason);
  closed_ = true;
  in_flight_ = 0;
  return {};
}

void Stream::check(const Status& outcome) {
  if (outcome || closed_) return;
  status_ = outcome;
  closed_ = true;
  offer_ = {};
  link_.disconnect();
}

void Stream::abort() {
  // Before DisConn, disconnecting says it all. After it, that could pass for an orderly close.
  if (output_ == Output::ended && can_send(Need::update)) send({.mid = Mid::abort});
  check(fail("SDP", ECONNABORTED, "this side aborted the stream"));
}

}  // namespace weft::sdp
