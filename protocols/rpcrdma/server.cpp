#include "protocols/rpcrdma/server.hpp"

#include <algorithm>

#include "protocols/copy.hpp"

namespace weft::rpcrdma {
namespace {

enum Tag : std::uint64_t { untagged, call_is_read, last_words };

/// Any handle of the call will do, but for a chunk's later ones: Linux ends a Write chunk with a
/// segment for padding, which its calls share.
std::optional<RemoteKey> key_to_invalidate(const Header& call) {
  for (const Chunk& chunk : call.writes) {
    if (!chunk.empty()) return RemoteKey{chunk.front().handle};
  }
  if (call.reply && !call.reply->empty()) return RemoteKey{call.reply->front().handle};
  if (!call.reads.empty()) return RemoteKey{call.reads.front().segments.front().handle};
  return std::nullopt;
}

}  // namespace

Result<std::unique_ptr<Server>> Server::create(Request request, const Options& options) {
  WEFT_TRY(wishes, connection_options(options));
  WEFT_TRY(link, std::move(request).prepare(wishes));
  WEFT_TRY(parts, gather(std::move(link), options));
  return std::make_unique<Server>(std::move(parts));
}

Status Server::on_received(Bytes message) {
  if (offence_) return {};
  // A SEND that is not posted yet has given the client no credit back.
  if (waiting_.size() + reading_.size() + serving_.size() + outbox().waiting_sends() >=
      options().credits + reverse_credits) {
    return malformed("the client has exceeded its credits");
  }
  XdrReader in(message);
  Result<Header> header = parse_header(in);
  const Status admitted = header ? admit(std::move(*header), in.rest()) : header.status();
  if (admitted || message.size() < fixed_header_size) return admitted;
  offence_ = admitted.error();
  send_error({.xid = XdrReader(message).word()}, Refusal::chunk, last_words);
  return {};
}

Status Server::admit(Header header, Bytes payload) {
  if (header.kind == Kind::error) return end_callback(header, failure_reply(header.xid));
  if (header.version != protocol_version) {
    refuse(header, Refusal::version, "its version of RPC-over-RDMA is not 1");
    return {};
  }
  if (header.kind == Kind::done) return {};
  if (is_inline(header, payload, Direction::reply)) return end_callback(header, payload);
  if (header.kind == Kind::message) {
    WEFT_CHECK(check_envelope(payload, header.xid, Direction::call));
  }
  const std::size_t largest = options().largest_message;
  Result<CallLayout> layout = lay_out_call(header, payload.size(), largest);
  if (!layout && layout.error().code != EMSGSIZE) return layout.status();
  std::uint64_t results = 0;
  for (const Chunk& chunk : header.writes) results += length_of(chunk);

  if (!layout) {
    refuse(header, Refusal::chunk, layout.error().detail);
  } else if (results > largest) {
    refuse(header, Refusal::chunk, "it asks for more than the limit on messages");
  } else if (!layout->reads.empty() && link().read_depths().outgoing == 0) {
    refuse(header, Refusal::chunk, "it has Read chunks, but the client allows no RDMA READ");
  } else {
    waiting_.push_back({std::move(header), std::move(*layout), {payload.begin(), payload.end()}});
  }
  return {};
}

Status Server::start_waiting() {
  if (offence_) return {};
  WEFT_CHECK(start_callbacks());
  while (!waiting_.empty()) WEFT_CHECK(assemble());
  return {};
}

/// Puts the oldest waiting call together, in memory that its Read chunks go straight into.
Status Server::assemble() {
  Call& call = waiting_.front();
  WEFT_TRY(buffer, incoming().take(call.layout.size));
  const std::byte* next = call.inline_bytes.data();
  for (const Range& part : call.layout.inline_parts) {
    copy_payload({next, part.length}, buffer.data() + part.offset);
    next += part.length;
  }
  for (const Range& pad : call.layout.padding) {
    std::fill_n(buffer.data() + pad.offset, pad.length, std::byte{});
  }
  call.message = buffer.slice();
  if (call.layout.reads.empty()) return hand_over(waiting_);
  outbox().read(call.message, call.layout.reads, call_is_read);
  reading_.splice(reading_.end(), waiting_, waiting_.begin());
  return {};
}

Status Server::on_completed(std::uint64_t tag) {
  if (offence_) return tag == last_words ? fail(*offence_) : Status();
  // READs complete in the order in which they were posted.
  return hand_over(reading_);
}

Status Server::hand_over(std::list<Call>& from) {
  Call& call = from.front();
  WEFT_CHECK(check_envelope(call.message.bytes(), call.header.xid, Direction::call));
  call.procedure = procedure_of(call.message.bytes());
  deliver(std::move(call.message));
  serving_.splice(serving_.end(), from, from.begin());
  return {};
}

Status Server::on_submitted(const Envelope& envelope, Slice message) {
  if (envelope.direction == Direction::call) {
    if (waiting_callbacks_.size() == reverse_credits) {
      return fail_callback(envelope.xid, "too many callbacks wait for the client");
    }
    waiting_callbacks_.push_back({envelope.xid, std::move(message)});
    return {};
  }
  const auto call =
      std::ranges::find(serving_, envelope.xid, [](const Call& each) { return each.header.xid; });
  if (call == serving_.end()) return malformed("it answers no call");
  const Status answered = answer(call->header, call->procedure, message);
  if (!answered) refuse(call->header, Refusal::chunk, answered.error().detail);
  serving_.erase(call);
  return {};
}

Status Server::answer(const Header& call, const std::optional<Procedure>& procedure,
                      const Slice& reply) {
  const std::vector<Range> results =
      find_results(options().binding, procedure, reply.bytes(), call.writes.size());
  WEFT_TRY(layout, lay_out_reply(call, reply.size(), results, terms().send_size));
  layout.header.credits = options().credits;
  std::vector<std::byte> out = encode(layout.header);
  for (const Range& part : layout.inline_parts) {
    out.insert(out.end(), reply.data() + part.offset, reply.data() + part.offset + part.length);
  }
  outbox().write(reply, layout.writes);
  outbox().send(std::move(out),
                terms().remote_invalidation ? key_to_invalidate(call) : std::nullopt);
  return {};
}

void Server::refuse(const Header& call, Refusal refusal, std::string_view cause) {
  notice_failure(call.xid, cause);
  send_error(call, refusal, untagged);
}

void Server::send_error(const Header& call, Refusal refusal, std::uint64_t tag) {
  const Header error{call.xid, call.version, options().credits, Kind::error, {}, {}, {}, refusal};
  outbox().send(encode(error), std::nullopt, tag);
}

Status Server::start_callbacks() {
  while (!waiting_callbacks_.empty() && sent_callbacks_.size() < granted_callbacks_) {
    const Callback callback = std::move(waiting_callbacks_.front());
    waiting_callbacks_.pop_front();
    if (send_reverse(callback.xid, callback.message.bytes())) {
      sent_callbacks_.push_back(callback.xid);
    } else {
      WEFT_CHECK(fail_callback(callback.xid, "this callback does not fit inline"));
    }
  }
  return {};
}

Status Server::end_callback(const Header& header, Bytes reply) {
  const auto callback = std::ranges::find(sent_callbacks_, header.xid);
  if (callback == sent_callbacks_.end()) return {};
  sent_callbacks_.erase(callback);
  granted_callbacks_ = std::clamp(header.credits, 1U, reverse_credits);
  if (header.kind == Kind::error) notice_failure(header.xid, "the client answered RDMA_ERROR");
  return deliver_reverse(reply);
}

Status Server::fail_callback(std::uint32_t xid, const char* cause) {
  notice_failure(xid, cause);
  return deliver_reverse(failure_reply(xid));
}

}  // namespace weft::rpcrdma
