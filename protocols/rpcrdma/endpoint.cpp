#include "protocols/rpcrdma/endpoint.hpp"

#include <array>
#include <charconv>

namespace weft::rpcrdma {
namespace {

constexpr std::uint32_t most_credits = 1024;
/// With seven resends, a peer that is gone is given up after four seconds.
constexpr std::chrono::milliseconds ack_timeout{500};
constexpr std::size_t most_message = std::size_t{1} << 30;

/// ENOTCONN means that `closed` is on its way, with the cause.
Status unless_passing(const Status& status) {
  if (status || status.error().code == EAGAIN || status.error().code == ENOTCONN) return {};
  return status;
}

}  // namespace

Result<ConnectionOptions> Endpoint::connection_options(const Options& options) {
  constexpr const char* call = "rpcrdma::Options";
  if (options.inline_size == 0 || options.inline_size % Terms::unit != 0 ||
      options.inline_size > Terms::largest) {
    return fail(call, EINVAL, "inline_size is not a multiple of 1 KiB, up to 256 KiB");
  }
  if (options.credits == 0 || options.credits > most_credits) {
    return fail(call, EINVAL, "credits is not between 1 and 1024");
  }
  if (options.largest_message < options.inline_size || options.largest_message > most_message) {
    return fail(call, EINVAL, "largest_message is not between inline_size and 1 GiB");
  }
  // Linux never resends a message that found no receive, so there is one for every credit.
  const std::uint32_t messages = options.credits + reverse_credits;
  return ConnectionOptions{
      .queues = {.send_depth = 3 * messages, .receive_depth = messages + 1, .parts = 1},
      .receive_size = options.inline_size,
      .ack_timeout = ack_timeout,
      .source = options.source};
}

Result<Endpoint::Parts> Endpoint::gather(Connection link, const Options& options) {
  const Domain& domain = link.domain();
  const Terms offer{options.inline_size, options.inline_size,
                    options.remote_invalidation && domain.device().capabilities().windows};
  std::vector<std::byte> private_data = options.more_private_data;
  const auto terms = encode(offer);
  private_data.insert(private_data.begin(), terms.begin(), terms.end());
  WEFT_CHECK(link.set_private_data(private_data));
  WEFT_TRY(send_buffers, domain.create_pool(options.credits, options.inline_size));
  WEFT_TRY(reverse_buffers, domain.create_pool(4 * reverse_credits, options.inline_size));
  return Parts{options, offer, std::move(link), std::move(send_buffers),
               std::move(reverse_buffers)};
}

Endpoint::Endpoint(Parts parts)
    : options_(std::move(parts.options)),
      offer_(parts.offer),
      link_(std::move(parts.link)),
      // A client rebuilds a reply around the data of its Write chunk, with room on both sides.
      incoming_(link_.domain(), options_.largest_message + 2 * options_.inline_size),
      outgoing_(link_.domain(), options_.largest_message),
      reverse_buffers_(std::move(parts.reverse_buffers)),
      outbox_(std::move(parts.send_buffers)) {}

Status Endpoint::handle(Completion& done) {
  if (done.operation() == Operation::closed) {
    can_send_ = false;
    outbox_.clear();
    return on_closed(done.error(), std::exchange(is_established_, false));
  }
  if (!done) return {};
  if (done.operation() == Operation::connected) {
    if (options_.check_peer) WEFT_CHECK(options_.check_peer(link_.peer_private_data()));
    terms_ = agree(offer_, link_.peer_private_data());
    can_send_ = is_established_ = true;
  } else if (done.operation() == Operation::receive) {
    WEFT_CHECK(on_received(done.buffer().bytes()));
    done.buffer() = {};
    WEFT_CHECK(link_.replenish());
  } else if (done.tag() != 0) {
    return on_completed(done.tag());
  }
  return {};
}

Status Endpoint::dispatch() {
  Status status;
  WEFT_CHECK(link_.completions().dispatch([&](Completion& done) {
    if (status) status = handle(done);
  }));
  WEFT_CHECK(status);
  return resume();
}

Status Endpoint::resume() {
  if (!can_send_) return {};
  WEFT_CHECK(unless_passing(start_waiting()));
  return unless_passing(outbox_.flush(link_));
}

Status Endpoint::probe() {
  return can_send_ ? unless_passing(link_.write({}, {}).status()) : Status();
}

Result<Buffer> Endpoint::allocate(std::size_t size) {
  if (size > options_.largest_message) return fail("RPC message", EMSGSIZE, "it exceeds the limit");
  return outgoing_.take(size);
}

Status Endpoint::submit(Buffer message) {
  WEFT_TRY(envelope, parse_envelope(message.bytes()));
  WEFT_CHECK(on_submitted(envelope, message.slice()));
  return resume();
}

std::optional<Slice> Endpoint::next_message() {
  if (inbox_.empty()) return std::nullopt;
  Slice message = std::move(inbox_.front());
  inbox_.pop_front();
  return message;
}

Status Endpoint::deliver_reverse(Bytes message) {
  Result<Buffer> buffer = reverse_buffers_.take();
  if (!buffer) return malformed("the server has too many callbacks in flight");
  WEFT_CHECK(buffer->assign(message));
  deliver(buffer->slice());
  return {};
}

bool Endpoint::send_reverse(std::uint32_t xid, Bytes message) {
  std::vector<std::byte> out = encode(Header{.xid = xid, .credits = reverse_credits});
  if (out.size() + message.size() > terms_.send_size) return false;
  out.insert(out.end(), message.begin(), message.end());
  outbox_.send(std::move(out));
  return true;
}

void Endpoint::disconnect() {
  can_send_ = false;
  link_.disconnect();
}

void Endpoint::notice(const std::string& text) const {
  if (options_.on_notice) options_.on_notice(text);
}

void Endpoint::notice_failure(std::uint32_t xid, std::string_view cause) const {
  std::array<char, 8> digits{};
  char* const end = std::to_chars(digits.begin(), digits.end(), xid, 16).ptr;
  notice(std::string("call 0x").append(digits.data(), end).append(" failed: ").append(cause));
}

Status check_envelope(Bytes message, std::uint32_t xid, Direction direction) {
  WEFT_TRY(envelope, parse_envelope(message));
  if (envelope.xid != xid) return malformed("its two XIDs differ");
  if (envelope.direction != direction) return malformed("a callback or its reply has chunks");
  return {};
}

bool is_inline(const Header& header, Bytes payload, Direction direction) {
  return header.kind == Kind::message && !header.has_chunks() &&
         check_envelope(payload, header.xid, direction);
}

}  // namespace weft::rpcrdma
