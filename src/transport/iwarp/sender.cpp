#include "transport/iwarp/sender.hpp"

#include "base/text.hpp"
#include "verbs/atomic.hpp"

namespace weft::transport::iwarp {
namespace {

using verbs::SendRequest;
using wire::DdpHeader;
using wire::Rdmap;

template <class Body>
void add_body(Batch& batch, Rdmap opcode, std::uint32_t msn, const Body& body) {
  const auto bytes = wire::encode_body(body);
  batch.add({.opcode = opcode, .length = Body::size, .msn = msn},
            Segments(plain_segment(bytes.data(), bytes.size())), Batch::Source::steady);
}

bool is_write(const SendRequest& request) {
  return request.opcode == IBV_WR_RDMA_WRITE || request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

Rdmap send_opcode(const SendRequest& request) {
  const bool solicited = request.has(IBV_SEND_SOLICITED);
  if (request.opcode == IBV_WR_SEND) return solicited ? Rdmap::send_solicited : Rdmap::send;
  return solicited ? Rdmap::send_solicited_invalidate : Rdmap::send_invalidate;
}

wire::AtomicRequest atomic_request(const SendRequest& request, std::uint32_t id) {
  using wire::AtomicRequest;
  constexpr std::uint64_t all = ~std::uint64_t{0};
  const auto [compare_add, swap] = request.atomic;
  if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    return {AtomicRequest::fetch_add,
            id,
            request.remote_key,
            request.remote_address,
            compare_add,
            0,
            0,
            all};
  }
  return {AtomicRequest::compare_swap,
          id,
          request.remote_key,
          request.remote_address,
          swap,
          all,
          compare_add,
          all};
}

}  // namespace

Sender::Sender(verbs::QueuePair& qp, const Terms& terms, std::uint32_t frame_size)
    : qp_(qp),
      queue_(qp.sends()),
      opening_(terms.initiator ? terms.opening : Terms::Opening::none),
      most_questions_(terms.depths.outbound),
      most_payload_((frame_size - DdpHeader::untagged_size - wire::crc_size) / word_size *
                    word_size),
      position_{.request = queue_.oldest()},
      written_(queue_.oldest()) {}

std::optional<Fault> Sender::fill(Batch& batch, Trail& trail) {
  // Binds and invalidations make no frame, and wait until all before them has completed.
  while (!queue_.empty() && position_.request == queue_.oldest() &&
         verbs::is_local(queue_[position_.request].opcode)) {
    if (!qp_.run_local_request()) return std::nullopt;
    written_ = ++position_.request;
  }
  for (Position at = position_; batch.has_room();) {
    const Outcome outcome = add_next(batch, at);
    if (!outcome && batch.frames() == 0) return outcome.error();
    if (!outcome || *outcome == Step::wait) break;
    trail[batch.frames() - 1] = at;
  }
  return std::nullopt;
}

Sender::Outcome Sender::add_next(Batch& batch, Position& at) {
  if (opening_due() && batch.frames() == 0) [[unlikely]] {
    // Some adapters refuse the STag 0 even in an empty WRITE.
    const DdpHeader opening = opening_ == Terms::Opening::write
                                  ? DdpHeader{.opcode = Rdmap::write, .stag = 1}
                                  : DdpHeader{.opcode = Rdmap::send, .msn = ++at.sends};
    batch.add(opening, Segments{}, Batch::Source::steady);
    return Step::added;
  }
  // Linux's siw cannot take a WRITE and a READ response mixed, so they alternate by whole messages.
  const bool owes = at.answer != answers_owed_;
  const bool in_request = at.request_offset != 0 || at.immediate_due;
  if (owes && !in_request && (at.answer_offset != 0 || !at.requests_turn))
    return add_answer(batch, at);
  Outcome outcome = at.request != queue_.end() ? add_request(batch, at) : Step::wait;
  if (owes && !in_request && outcome && *outcome == Step::wait) return add_answer(batch, at);
  at.requests_turn = false;
  return outcome;
}

Sender::Outcome Sender::add_answer(Batch& batch, Position& at) {
  const auto& [atomic, read, result] = answers_[at.answer % answers_.size()];
  if (atomic) {
    add_body(batch, Rdmap::atomic_response, ++at.atomic_answers, result);
  } else {
    const std::uint32_t length = std::min(read.length - at.answer_offset, most_payload_);
    const DdpHeader header{.opcode = Rdmap::read_response,
                           .last = at.answer_offset + length == read.length,
                           .length = length,
                           .stag = read.sink_stag,
                           .offset = read.sink_offset + at.answer_offset};
    // The region may have gone since the request came.
    const verbs::Access want{
        read.source_stag, IBV_ACCESS_REMOTE_READ, read.source_offset + at.answer_offset,
        length,           qp_.protection(),       qp_.number()};
    const verbs::KeyTable& keys = qp_.device().keys;
    Segments source;
    if (length != 0) {
      const auto grant = keys.check(want);
      if (!grant) return fail(refused_access(keys, want, "READ"));
      source.add(verbs::KeyTable::segment_of(**grant, want.address, length));
    }
    if (!batch.add(header, source, Batch::Source::changing))
      return fail(refused_access(keys, want, "READ"));
    at.answer_offset += length;
    if (!header.last) return Step::added;
  }
  ++at.answer;
  at.answer_offset = 0;
  at.requests_turn = true;
  return Step::added;
}

Sender::Outcome Sender::add_request(Batch& batch, Position& at) {
  const SendRequest& request = queue_[at.request];
  if (verbs::is_local(request.opcode)) return Step::wait;
  if (request.has(IBV_SEND_FENCE) && at.questions != questions_answered_) return Step::wait;
  if (request.length > wire::largest_message) [[unlikely]] {
    return fail_in_turn(at, IBV_WC_LOC_LEN_ERR, "the message is above the limit of 1 GiB");
  }
  if (verbs::fetches(request.opcode)) return add_question(batch, at, request);
  if (!at.immediate_due) return add_data(batch, at, request);
  add_body(batch, request.has(IBV_SEND_SOLICITED) ? Rdmap::immediate_solicited : Rdmap::immediate,
           ++at.sends, wire::ImmediateData{request.immediate});
  at.immediate_due = false;
  ++at.request;
  return Step::added;
}

Sender::Outcome Sender::add_data(Batch& batch, Position& at, const SendRequest& request) {
  const std::uint32_t offset = at.request_offset;
  const std::uint32_t length = std::min(request.length - offset, most_payload_);
  const bool last = offset + length == request.length;
  Segments whole;
  Segments payload;
  // A message with a bad list sends nothing at all.
  auto resolved = offset == 0 && !last ? qp_.resolve(request, 0, request.length, whole)
                                       : Result<void, verbs::Access>{};
  if (resolved) resolved = qp_.resolve(request, offset, length, payload);
  if (!resolved) [[unlikely]] {
    return fail_in_turn(at, IBV_WC_LOC_PROT_ERR, qp_.device().keys.describe(resolved.error()));
  }

  const DdpHeader header =
      is_write(request)
          ? DdpHeader{.opcode = Rdmap::write,
                      .last = last,
                      .length = length,
                      .stag = request.remote_key,
                      .offset = request.remote_address + offset}
          : DdpHeader{.opcode = send_opcode(request),
                      .last = last,
                      .length = length,
                      .stag = request.opcode == IBV_WR_SEND_WITH_INV ? request.immediate : 0,
                      .msn = at.sends + 1,
                      .offset = offset};
  if (!batch.add(header, payload, Batch::Source::steady)) [[unlikely]] {
    return fail_in_turn(at, IBV_WC_LOC_PROT_ERR, "a page of its memory is not mapped");
  }
  at.request_offset = last ? 0 : offset + length;
  if (!last) return Step::added;
  if (!header.tagged) ++at.sends;
  at.immediate_due = request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  if (!at.immediate_due) ++at.request;
  return Step::added;
}

Sender::Outcome Sender::add_question(Batch& batch, Position& at, const SendRequest& request) {
  if (most_questions_ == 0) {
    return fail_in_turn(at, IBV_WC_LOC_QP_OP_ERR,
                        "the connection allows no READs or atomics: our initiator_depth or the "
                        "peer's responder_resources is 0");
  }
  const bool reads = request.opcode == IBV_WR_RDMA_READ;
  if (!reads && request.length != verbs::atomic_size) {
    return fail_in_turn(at, IBV_WC_LOC_LEN_ERR,
                        text("an atomic takes 8 bytes, and its list has {}", request.length));
  }
  if (at.questions - questions_answered_ == most_questions_) return Step::wait;
  const std::uint32_t tag = tag_of(at.questions++);
  if (reads) {
    add_body(batch, Rdmap::read_request, at.questions,
             wire::ReadRequest{tag, 0, request.length, request.remote_key, request.remote_address});
  } else {
    add_body(batch, Rdmap::atomic_request, at.questions, atomic_request(request, tag));
  }
  ++at.request;
  return Step::added;
}

// Completions keep their order, so a request fails only once it is the oldest.
Sender::Outcome Sender::fail_in_turn(const Position& at, ibv_wc_status status,
                                     std::string cause) const {
  if (at.request != queue_.oldest()) return Step::wait;
  return fail(Fault{{wire::TerminateCode::local_catastrophe},
                    std::move(cause),
                    Fault::Victim::oldest_send,
                    status});
}

void Sender::commit(const Position& position) {
  position_ = position;
  opening_ = Terms::Opening::none;
}

void Sender::release(const Position& position) {
  written_ = position.request;
  complete_written();
}

void Sender::complete_written() {
  while (queue_.oldest() != written_ && !verbs::fetches(queue_[queue_.oldest()].opcode))
    qp_.complete_send();
}

const SendRequest* Sender::open_question() const {
  return queue_.oldest() != written_ ? &queue_[queue_.oldest()] : nullptr;
}

void Sender::complete_question() {
  ++questions_answered_;
  qp_.complete_send();
  complete_written();
}

}  // namespace weft::transport::iwarp
