#include "protocols/rpcrdma/client.hpp"

#include <algorithm>

#include "protocols/copy.hpp"

namespace weft::rpcrdma {
namespace {

/// A reply's transport header without chunks, and with one Write chunk of one segment.
constexpr std::size_t plain_header_size = 28;
constexpr std::size_t chunked_header_size = 52;

Segment segment_of(const Exposure& exposure) {
  const RemoteSlice remote = exposure.remote();
  return {remote.key().value, static_cast<std::uint32_t>(remote.size()), remote.address()};
}

/// How much the server says that it wrote to the chunk that was offered.
Result<std::size_t> written_to(const Exposure& offered, const Chunk& returned) {
  const std::uint64_t length = length_of(returned);
  if (length == 0) return 0;
  const Segment segment = segment_of(offered);
  if (returned.size() != 1 || returned[0].handle != segment.handle || length > segment.length) {
    return malformed("a reply returns a chunk that its call did not offer");
  }
  return length;
}

Result<Slice> holding(Buffer& buffer, Bytes message) {
  WEFT_CHECK(buffer.assign(message));
  return buffer.slice();
}

}  // namespace

Result<std::unique_ptr<Client>> Client::create(const Address& server, const Options& options,
                                               Backoff backoff) {
  WEFT_TRY(wishes, connection_options(options));
  WEFT_TRY(link, Connection::prepare(server, wishes));
  WEFT_TRY(parts, gather(std::move(link), options));
  return std::make_unique<Client>(std::move(parts), backoff);
}

Status Client::on_submitted(const Envelope& envelope, Slice message) {
  if (envelope.direction == Direction::reply) return answer_callback(envelope.xid, message.bytes());
  for (std::list<Call>* const calls : {&sent_, &waiting_}) {
    const auto earlier = std::ranges::find(*calls, envelope.xid, &Call::xid);
    if (earlier == calls->end()) continue;
    earlier->message = std::move(message);
    if (calls == &sent_) disconnect();
    return {};
  }
  waiting_.push_back({envelope.xid, std::move(message)});
  return {};
}

Status Client::answer_callback(std::uint32_t xid, Bytes reply) {
  const auto callback = std::ranges::find(callbacks_, xid);
  // Otherwise it came on an earlier connection, and the server has no receive for the reply.
  if (callback == callbacks_.end()) return {};
  callbacks_.erase(callback);
  if (send_reverse(xid, reply)) return {};
  notice_failure(xid, "the reply to this callback does not fit inline");
  send_reverse(xid, failure_reply(xid));
  return {};
}

Status Client::start_waiting() {
  while (!waiting_.empty() && sent_.size() < granted_) {
    Call& call = waiting_.front();
    const CallPlan plan = plan_call(options().binding, call.message.bytes());
    if (padded(plan.result) + plan.rest.value_or(0) <= options().largest_message) {
      WEFT_CHECK(transmit(call, plan));
      sent_.splice(sent_.end(), waiting_, waiting_.begin());
      continue;
    }
    WEFT_TRY(buffer, incoming().take(options().inline_size));
    WEFT_TRY(reply, fail_call(call.xid, buffer, "it asks for more than the limit on messages"));
    deliver(std::move(reply));
    waiting_.pop_front();
  }
  return {};
}

/// Every call gets its reply's memory now, so a reply never has to wait.
Status Client::offer_chunk(const CallPlan& plan, Flight& flight, Header& header) {
  const std::size_t margin = options().inline_size;
  const std::size_t result = padded(plan.result);
  const std::size_t whole = plan.rest ? *plan.rest + result : options().largest_message;
  Range chunk;
  if (plain_header_size + whole <= terms().receive_size) {
    flight.offer = Offer::none;
  } else if (plan.rest && chunked_header_size + *plan.rest <= terms().receive_size) {
    flight.offer = Offer::write_chunk;
    chunk = {margin, result};
  } else {
    flight.offer = Offer::reply_chunk;
    chunk = {0, whole};
  }
  WEFT_TRY(buffer, incoming().take(std::max(margin, 2 * chunk.offset + chunk.length)));
  flight.reply = std::move(buffer);
  if (flight.offer == Offer::none) return {};

  WEFT_TRY(memory, flight.reply.slice(chunk.offset, chunk.length));
  WEFT_TRY(exposure, link().expose(memory, Access::write));
  flight.writable = std::move(exposure);
  (flight.offer == Offer::write_chunk ? header.writes.emplace_back() : header.reply.emplace())
      .push_back(segment_of(flight.writable));
  return {};
}

Status Client::transmit(Call& call, const CallPlan& plan) {
  constexpr std::size_t read_entry_size = 24;
  if (!link().has_room(2)) return fail("expose", EAGAIN);
  Flight flight;
  Header header{.xid = call.xid, .credits = options().credits};
  WEFT_CHECK(offer_chunk(plan, flight, header));

  const Bytes message = call.message.bytes();
  const std::size_t room = terms().send_size - encode(header).size();
  Range pulled;
  if (message.size() > room) {
    pulled = plan.argument.value_or(Range{});
    if (read_entry_size + message.size() - padded(pulled.length) > room || pulled.length == 0) {
      header.kind = Kind::no_message;
      pulled = {0, message.size()};
    }
    WEFT_TRY(memory, call.message.slice(pulled.offset, pulled.length));
    WEFT_TRY(exposure, link().expose(memory, Access::read));
    header.reads.push_back({static_cast<std::uint32_t>(pulled.offset), {segment_of(exposure)}});
    flight.readable = std::move(exposure);
  }
  std::vector<std::byte> out = encode(header);
  if (header.kind == Kind::message) {
    out.insert(out.end(), message.begin(), message.begin() + pulled.offset);
    out.insert(out.end(), message.begin() + pulled.offset + padded(pulled.length), message.end());
  }
  outbox().send(std::move(out));
  call.flight = std::move(flight);
  return {};
}

Status Client::on_received(Bytes message) {
  XdrReader in(message);
  WEFT_TRY(header, parse_header(in));
  if (header.version != protocol_version && header.kind != Kind::error) {
    return malformed("its version is not 1");
  }
  if (header.kind == Kind::done) return {};
  if (is_inline(header, in.rest(), Direction::call)) {
    // A server gives up on a callback without a word, so the oldest may never be answered.
    if (callbacks_.size() == reverse_credits) callbacks_.pop_front();
    callbacks_.push_back(header.xid);
    return deliver_reverse(in.rest());
  }
  const auto call = std::ranges::find(sent_, header.xid, &Call::xid);
  if (call == sent_.end()) return malformed("it answers no call");
  // The server may have invalidated one of them. Until both are gone it can change the reply.
  WEFT_CHECK(call->flight.readable.revoke());
  WEFT_CHECK(call->flight.writable.revoke());
  WEFT_TRY(reply, rebuild_reply(*call, header, in.rest()));
  WEFT_CHECK(check_envelope(reply.bytes(), header.xid, Direction::reply));
  deliver(std::move(reply));
  sent_.erase(call);
  granted_ = std::clamp(header.credits, 1U, options().credits);
  breaks_since_reply_ = 0;
  return {};
}

Result<Slice> Client::rebuild_reply(Call& call, const Header& header, Bytes payload) {
  Flight& flight = call.flight;
  if (header.kind == Kind::error) {
    return fail_call(call.xid, flight.reply,
                     header.refusal == Refusal::version ? "the server answered ERR_VERS"
                                                        : "the server answered ERR_CHUNK");
  }
  if (!header.reads.empty() ||
      header.writes.size() > (flight.offer == Offer::write_chunk ? 1 : 0)) {
    return malformed("a reply returns a chunk that its call did not offer");
  }
  if (header.kind == Kind::no_message) {
    if (flight.offer != Offer::reply_chunk || !header.reply) {
      return malformed("a long reply has no Reply chunk");
    }
    WEFT_TRY(written, written_to(flight.writable, *header.reply));
    return flight.reply.slice(0, written);
  }
  if (header.writes.empty()) return holding(flight.reply, payload);
  WEFT_TRY(written, written_to(flight.writable, header.writes.front()));
  return written == 0 ? holding(flight.reply, payload) : surround_result(call, written, payload);
}

/// Copies the inline part to both sides of the data, which stays where the server put it.
Result<Slice> Client::surround_result(Call& call, std::size_t written, Bytes payload) {
  const std::vector<Range> results =
      find_results(options().binding, procedure_of(call.message.bytes()), payload, 1);
  // Some servers count the padding in.
  if (results.empty() || (written != results[0].length && written != padded(results[0].length))) {
    return malformed("a Write chunk does not match the reply's result");
  }
  const auto [offset, length] = results.front();
  WEFT_TRY(reply, call.flight.reply.slice(options().inline_size - offset,
                                          payload.size() + padded(length)));
  std::byte* const data = copy_payload(payload.first(offset), reply.data());
  std::fill(data + length, data + padded(length), std::byte{});
  copy_payload(payload.subspan(offset), data + padded(length));
  return std::move(reply);
}

Result<Slice> Client::fail_call(std::uint32_t xid, Buffer& reply, const char* cause) {
  notice_failure(xid, cause);
  return holding(reply, failure_reply(xid));
}

Status Client::on_closed(const Error& reason, bool was_established) {
  if (!was_established || breaks_since_reply_ == backoff_.attempts) return fail(reason);
  for (Call& call : sent_) call.flight = {};
  waiting_.splice(waiting_.begin(), sent_);
  callbacks_.clear();
  granted_ = 1;

  constexpr std::uint32_t most_doublings = 20;
  Backoff backoff = backoff_;
  backoff.first *= 1 << std::min(breaks_since_reply_++, most_doublings);
  notice("reconnecting after " + reason.message());
  return link().reconnect(backoff);
}

}  // namespace weft::rpcrdma
