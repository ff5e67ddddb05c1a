#include "transport/ib/responder.hpp"

#include "inspect/explain.hpp"
#include "transport/ib/relay.hpp"

namespace weft::transport::ib {
namespace {

using wire::Operation;
using wire::Psn;
using wire::Run;

bool is_question(Operation operation) {
  return operation != Operation::send && operation != Operation::write;
}

}  // namespace

Responder::Responder(verbs::QueuePair& qp, const Peer& peer)
    : qp_(qp),
      peer_(peer),
      expected_{qp.attributes().rq_psn},
      respond_([this] { respond(); }),
      respond_late_([this] { respond_late(); }),
      executor_(qp, peer) {}

void Responder::stop() {
  // What has been executed is acknowledged even if the program tears the queue pair down at once.
  if (acknowledgement_ && answers_.empty() && !fatal_) respond();
  respond_.unlink();
  respond_late_.unlink();
}

void Responder::on_request(const Run& run, Payload payload) {
  if (fatal_) [[unlikely]] {
    return;
  }
  if (run.psn == expected_) [[likely]] {
    execute(run, payload);
  } else {
    on_unexpected(run, payload);
  }
}

bool Responder::would_execute(const Run& run) {
  if (fatal_ || run.psn != expected_) return false;
  if (!is_question(run.operation)) return static_cast<bool>(executor_.check_shape(run));
  return executor_.check_depth(questions_outstanding()) && !answers_.full();
}

void Responder::ask_again() {
  if (fatal_ || std::exchange(nak_sent_, true)) return;
  acknowledge(peer_.direct() != nullptr ? wire::nak_resend : wire::nak_sequence, expected_);
}

void Responder::reassure() {
  if (!fatal_ && !acknowledgement_) acknowledge(wire::ack_without_credits, expected_.previous());
}

void Responder::on_unexpected(Run run, Payload payload) {
  inspect::Counters& counters = qp_.counters();
  const std::int32_t behind = expected_ - run.psn;
  if (!peer_.reliable()) {
    // UC gives up the message that it was in, and starts again with the next one.
    ++counters.out_of_sequence;
    executor_.abandon_message();
    expected_ = run.psn;
    return execute(run, payload);
  }
  if (behind < 0) {
    ++counters.out_of_sequence;
    if (!std::exchange(nak_sent_, true)) acknowledge(wire::nak_sequence, expected_);
    return;
  }
  ++counters.duplicate_requests;
  if (is_question(run.operation)) return on_duplicate_question(run);
  if (static_cast<std::uint32_t>(behind) < run.packets()) {
    run.skip(behind);
    payload.skip(behind * run.mtu);
    return execute(run, payload);
  }
  // A NAK that is waiting to go says all that this would.
  if (!acknowledgement_ && run.has(Run::ack_request)) {
    acknowledge(wire::ack_without_credits, expected_.previous());
  }
}

// The requester has gone back to this PSN, and will ask for everything after it again.
void Responder::on_duplicate_question(const Run& run) {
  Answer answer{
      .operation = Operation::read_response, .repeated = true, .psn = run.psn, .msn = msn_};
  if (run.operation == Operation::read) {
    const Result<ReadSource, Refusal> source = executor_.check_read(run);
    // The READ may be long finished, and its key rightly gone.
    if (!source) return;
    answer.source = *source;
  } else if (run.operation != Operation::atomic_write) {
    std::uint32_t index = saved_atomics_.size();
    while (index > 0 && saved_atomics_[index - 1].psn != run.psn) --index;
    if (index == 0) return;
    answer.operation = Operation::atomic_acknowledge;
    answer.original = saved_atomics_[index - 1].original;
  }
  while (!answers_.empty()) {
    const Answer& newest = answers_.back();
    if (newest.psn + peer_.packets_for(newest.source.length) - run.psn <= 0) break;
    answers_.pop_back();
  }
  if (answers_.full()) return;
  answers_.push_back(answer);
  qp_.engine().agenda.add(respond_);
}

void Responder::execute(const Run& run, Payload payload) {
  if (qp_.state() == IBV_QPS_RTR) [[unlikely]] {
    qp_.note_established();
  }
  nak_sent_ = false;
  if (is_question(run.operation)) {
    if (const auto done = execute_question(run, payload); !done) on_refusal(done.error(), run.psn);
    return;
  }
  if (const auto done = executor_.place(run, payload); !done) [[unlikely]] {
    return on_refusal(done.error(), run.psn);
  }
  expected_ = expected_ + run.packets();
  if (run.has(Run::last)) msn_ = (msn_ + 1) & wire::mask24;
  if (peer_.reliable() && (run.has(Run::ack_request) || acknowledgement_)) {
    acknowledge(wire::ack_without_credits, expected_.previous());
  }
}

std::uint32_t Responder::questions_outstanding() {
  std::uint32_t outstanding = 0;
  for (std::uint32_t index = 0; index < answers_.size(); ++index) {
    outstanding += answers_[index].repeated ? 0 : 1;
  }
  return outstanding;
}

Result<void, Refusal> Responder::execute_question(const Run& run, Payload payload) {
  WEFT_CHECK(executor_.check_depth(questions_outstanding()));
  if (answers_.full()) return fail(Refusal::lost);

  Answer answer{.operation = Operation::read_response, .psn = run.psn};
  if (run.operation == Operation::read) {
    WEFT_TRY(source, executor_.check_read(run));
    answer.source = source;
  } else {
    WEFT_TRY(original, executor_.run_atomic(run, payload));
    if (run.operation != Operation::atomic_write) {
      answer.operation = Operation::atomic_acknowledge;
      answer.original = original;
      if (saved_atomics_.full()) saved_atomics_.pop_front();
      saved_atomics_.push_back({run.psn, original});
    }
  }
  expected_ = expected_ + peer_.packets_for(answer.source.length);
  answer.msn = msn_ = (msn_ + 1) & wire::mask24;
  answers_.push_back(answer);
  acknowledgement_.reset();  // the answer acknowledges all before it
  if (verbs::Overseer* const overseer = qp_.device().overseer) [[unlikely]] {
    if (run.operation == Operation::read && overseer->defers_answer(respond_late_)) return {};
  }
  qp_.engine().agenda.add(respond_);
  return {};
}

void Responder::on_refusal(Refusal refusal, Psn psn) {
  if (refusal == Refusal::no_receive) ++qp_.counters().out_of_buffer;
  if (!peer_.reliable()) {
    executor_.abandon_message();
    if (refusal == Refusal::receive_too_short) {
      qp_.spoil_receive(IBV_WC_LOC_LEN_ERR, executor_.cause());
    } else if (refusal == Refusal::receive_unusable) {
      fail_queue_pair(refusal);
    } else if (refusal == Refusal::access || refusal == Refusal::invalid_request) {
      inspect::explain("QP {:#x} dropped a message: {}", qp_.number().value, executor_.cause());
    } else if (refusal == Refusal::no_receive && qp_.device().explains_drops) {
      inspect::explain("QP {:#x} dropped a message: no receive was posted, and UC never retries",
                       qp_.number().value);
    }
    return;
  }
  switch (refusal) {
    case Refusal::lost:
    case Refusal::out_of_order_tail:
      return;
    case Refusal::out_of_reach:
      nak_sent_ = true;
      return acknowledge(wire::nak_resend, psn);
    case Refusal::no_receive:
      nak_sent_ = true;
      return acknowledge(wire::Syndrome::receiver_not_ready(qp_.attributes().min_rnr_timer), psn);
    case Refusal::access:
      acknowledge(wire::nak_access, psn);
      break;
    case Refusal::invalid_request:
    case Refusal::receive_too_short:
      acknowledge(wire::nak_invalid_request, psn);
      break;
    case Refusal::receive_unusable:
      acknowledge(wire::nak_operation, psn);
      break;
  }
  fatal_ = refusal;
}

void Responder::acknowledge(wire::Syndrome syndrome, Psn psn) {
  acknowledgement_ = {syndrome, psn};
  qp_.engine().agenda.add(respond_);
}

void Responder::respond() {
  for (std::uint32_t burst = 0; !answers_.empty();) {
    if (burst >= burst_bytes) return peer_.path->yield(true, respond_);
    if (!send_answer(answers_.front(), burst)) return;
  }
  if (acknowledgement_) {
    Run run = peer_.run(Operation::acknowledge, acknowledgement_->psn);
    run.flags = Run::first | Run::last;
    run.syndrome = acknowledgement_->syndrome;
    run.msn = msn_;
    if (peer_.path->send(run, Segments{}, respond_).outcome == Sent::blocked) return;
    qp_.counters().count_sent(0, 1);
    acknowledgement_.reset();
  }
  if (fatal_) [[unlikely]] {
    fail_queue_pair(*fatal_);
  }
}

void Responder::respond_late() {
  TaskList& agenda = qp_.engine().agenda;
  agenda.add(respond_);
  agenda.run_all();
}

// False if the path has no room.
bool Responder::send_answer(Answer& answer, std::uint32_t& burst) {
  Run run = peer_.run(answer.operation, answer.psn);
  run.flags = Run::last | (answer.started ? 0 : Run::first);
  run.syndrome = wire::ack_without_credits;
  run.msn = answer.msn;
  run.length = answer.source.length;
  run.operand = answer.original;
  // The key is checked for every run, since it can be revoked while the answer waits.
  const bool relayed = answer.source.srq != 0 && run.length != 0;
  const Result<Segments, Refusal> memory =
      relayed ? relay_->fetch(answer.psn, answer.source) : executor_.resolve(answer.source);
  if (relayed) [[unlikely]] {
    if (!memory && memory.error() == Refusal::lost) return false;
    run.shorten_to(std::min(run.length, largest_errand));
  }
  const Sent sent = memory ? peer_.path->send(run, *memory, respond_) : Sent{Sent::fault};
  if (sent.outcome == Sent::blocked) return false;
  if (relayed) relay_->forget_piece();
  if (sent.outcome == Sent::fault && answer.repeated) {
    answers_.pop_front();
    return true;
  }
  if (sent.outcome == Sent::fault) {
    executor_.blame(answer.source);
    answers_.clear();
    acknowledgement_ = {wire::nak_access, run.psn};
    fatal_ = Refusal::access;
    return true;
  }
  const std::uint32_t packets = peer_.packets_for(sent.length);
  qp_.counters().count_sent(sent.length, packets);
  burst += sent.length;
  answer.started = true;
  answer.psn = answer.psn + packets;
  answer.source.address += sent.length;
  answer.source.length -= sent.length;
  if (answer.source.length == 0) answers_.pop_front();
  return true;
}

// The receive that a refused message has taken reports the cause. Without one, an event does.
void Responder::fail_queue_pair(Refusal refusal) {
  if (executor_.spoil_receive(refusal)) return qp_.enter_error();
  qp_.fail(refusal == Refusal::access ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR,
           executor_.cause());
}

}  // namespace weft::transport::ib
