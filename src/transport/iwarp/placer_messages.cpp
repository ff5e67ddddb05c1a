// What a whole message does.
#include "transport/iwarp/placer.hpp"
#include "verbs/atomic.hpp"

namespace weft::transport::iwarp {

using wire::Rdmap;
using Code = wire::TerminateCode;

void Placer::finish_message() {
  if (!header_.tagged) ++messages_[wire::queue_of(header_.opcode)];
  switch (header_.opcode) {
    case Rdmap::write:
      last_write_length_ = std::exchange(write_offset_, 0);
      if (last_write_length_ != 0) qp_.counters().note_traffic();
      return;
    case Rdmap::read_response:
      response_offset_ = 0;
      return sender_.complete_question();
    case Rdmap::send:
    case Rdmap::send_invalidate:
    case Rdmap::send_solicited:
    case Rdmap::send_solicited_invalidate:
      return finish_send();
    case Rdmap::immediate:
    case Rdmap::immediate_solicited:
      return finish_immediate();
    case Rdmap::read_request:
      return finish_read_request();
    case Rdmap::atomic_request:
      return finish_atomic_request();
    case Rdmap::atomic_response:
      return finish_atomic_response();
    case Rdmap::terminate:
      return finish_terminate();
  }
}

void Placer::finish_send() {
  const Rdmap opcode = header_.opcode;
  ibv_wc wc{.opcode = IBV_WC_RECV, .byte_len = std::exchange(send_offset_, 0)};
  if (opcode == Rdmap::send_invalidate || opcode == Rdmap::send_solicited_invalidate) {
    const auto done = verbs::Window::invalidate(header_.stag, *qp_.protection(), qp_.number());
    if (!done) {
      refuse(Code::cannot_invalidate, "a SEND asked for an invalidation, but {}", done.error());
      return;
    }
    wc.invalidated_rkey = header_.stag;
    wc.wc_flags = IBV_WC_WITH_INV;
  }
  last_write_length_ = 0;
  qp_.counters().note_traffic();
  qp_.complete_receive(
      wc, opcode == Rdmap::send_solicited || opcode == Rdmap::send_solicited_invalidate);
}

// To verbs, immediate data is the end of the WRITE before it.
void Placer::finish_immediate() {
  if (!claim_receive()) return;
  ibv_wc wc{.opcode = IBV_WC_RECV_RDMA_WITH_IMM,
            .byte_len = std::exchange(last_write_length_, 0),
            .wc_flags = IBV_WC_WITH_IMM};
  wc.imm_data = wire::parse_body<wire::ImmediateData>(fields_.data()).in_network_order;
  qp_.counters().note_traffic();
  qp_.complete_receive(wc, header_.opcode == Rdmap::immediate_solicited);
}

bool Placer::admit_question() {
  one_sided_ = true;
  if (sender_.answers_pending() < most_answers_) return true;
  refuse(Code::no_buffer,
         "the peer has {} READs or atomics outstanding, and responder_resources is {}",
         sender_.answers_pending() + 1, most_answers_);
  return false;
}

void Placer::finish_read_request() {
  if (!admit_question()) return;
  const auto read = wire::parse_body<wire::ReadRequest>(fields_.data());
  if (read.length != 0) {
    const verbs::Access want{read.source_stag, IBV_ACCESS_REMOTE_READ, read.source_offset,
                             read.length,      qp_.protection(),       qp_.number()};
    if (check_access(want, "READ") == nullptr) return;
    qp_.counters().note_traffic();
  }
  sender_.owe({.atomic = false, .read = read});
}

void Placer::finish_atomic_request() {
  using wire::AtomicRequest;
  if (!admit_question()) return;
  const auto request = wire::parse_body<AtomicRequest>(fields_.data());
  if (request.operation != AtomicRequest::fetch_add &&
      request.operation != AtomicRequest::compare_swap) {
    refuse(Code::unexpected_opcode, "an atomic has the operation code {}", request.operation);
    return;
  }
  if (request.offset % verbs::atomic_size != 0) {
    refuse(Code::stream_catastrophe, "an atomic at {:#x} is not aligned to 8 bytes",
           request.offset);
    return;
  }
  const verbs::Access want{request.stag,       IBV_ACCESS_REMOTE_ATOMIC, request.offset,
                           verbs::atomic_size, qp_.protection(),         qp_.number()};
  const verbs::Grant* const grant = check_access(want, "atomic");
  if (grant == nullptr) return;
  const std::optional<std::uint64_t> original = verbs::update_word(
      verbs::KeyTable::segment_of(*grant, want.address, verbs::atomic_size), qp_.device().locks,
      [&](std::uint64_t value) { return request.apply(value); });
  if (!original) {
    refuse(refused_access(keys_, want, "atomic"));
    return;
  }
  qp_.counters().note_traffic();
  sender_.owe({.atomic = true, .result = {request.id, *original}});
}

void Placer::finish_atomic_response() {
  const auto response = wire::parse_body<wire::AtomicResponse>(fields_.data());
  const verbs::SendRequest* const question = sender_.open_question();
  if (question == nullptr || !verbs::is_atomic(question->opcode) ||
      response.id != sender_.open_question_tag()) {
    refuse(Code::unexpected_opcode, "an atomic response came that nothing had asked for");
    return;
  }
  target_ = Target::question;
  place_data(0, std::as_bytes(std::span(&response.original, 1)), false);
  if (!fault_) sender_.complete_question();
}

// Only a question is still there to fail: the other requests completed when they were written.
void Placer::finish_terminate() {
  const std::size_t length = std::min<std::size_t>(header_.length, fields_.size());
  Fault fault{.message = wire::parse_terminate({fields_.data(), length}), .from_peer = true};
  const Code code = fault.message.code;
  const std::optional<wire::DdpHeader>& culprit = fault.message.culprit;
  fault.cause = "the peer sent Terminate " + wire::describe(code);
  if (culprit && culprit->opcode == Rdmap::write) {
    fault.cause += text(" about a WRITE at {:#x} with rkey {:#x}", culprit->offset, culprit->stag);
  } else if (culprit && !culprit->tagged && culprit->queue == wire::ddp_queue::sends) {
    fault.cause += text(" about message {} of this connection", culprit->msn);
  }
  const bool about_question = culprit
                                  ? !culprit->tagged && culprit->queue == wire::ddp_queue::questions
                                  : wire::is_about_access(code);
  if (about_question && sender_.open_question() != nullptr) {
    fault.victim = Fault::Victim::oldest_send;
    fault.status = wire::is_about_access(code)    ? IBV_WC_REM_ACCESS_ERR
                   : wire::is_about_request(code) ? IBV_WC_REM_INV_REQ_ERR
                                                  : IBV_WC_REM_OP_ERR;
  }
  fault_ = std::move(fault);
}

}  // namespace weft::transport::iwarp
