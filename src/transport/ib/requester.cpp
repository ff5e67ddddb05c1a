// The requester's way back: responses, timeouts and retries.
#include "transport/ib/requester.hpp"

#include "base/text.hpp"
#include "inspect/explain.hpp"
#include "inspect/patience.hpp"

namespace weft::transport::ib {
namespace {

using namespace std::chrono_literals;
using verbs::SendRequest;
using wire::Operation;
using wire::Psn;
using wire::Run;

constexpr const char* lost_responses = "the responses to it keep getting lost";
// How often, at most, to look whether a slow peer has come round.
constexpr Duration shortest_patience = 10ms;

std::string describe_target(const SendRequest& request) {
  if (request.opcode == IBV_WR_SEND || request.opcode == IBV_WR_SEND_WITH_IMM ||
      request.opcode == IBV_WR_SEND_WITH_INV) {
    return text("a message of {} bytes", request.length);
  }
  return text("{} bytes at {:#x} with rkey {:#x}", request.length, request.remote_address,
              request.remote_key);
}

}  // namespace

Requester::Requester(verbs::QueuePair& qp, const Peer& peer, Timers& timers)
    : qp_(qp),
      queue_(qp.sends()),
      peer_(peer),
      seam_(qp.device().keys),
      timer_(timers, [this] { on_timer(); }),
      retry_([this] { transmit(); }) {}

// With requests under way it stays in its window, which knows where its READs were cut.
void Requester::follow_path(Turns& turns, Timers& timers) {
  const IpAddress& destination = qp_.route().destination;
  if (!peer_.reliable() || busy()) return;
  if (!peer_.path->nature().lossy) return congestion_.reset();
  if (congestion_ && congestion_->destination() == destination) return;
  congestion_ = std::make_unique<Congestion>(static_cast<Congestion::Sender&>(*this), turns,
                                             destination, peer_.mtu, timers);
}

void Requester::start_at(Psn psn) {
  next_ = numbered_ = queue_.oldest();
  unacknowledged_ = sending_ = sent_ = unassigned_ = psn;
}

void Requester::stop() {
  timer_.cancel();
  retry_.unlink();
  if (congestion_) congestion_->stop();
  if (sent_ != unacknowledged_ && peer_.direct() != nullptr)
    peer_.direct()->withdraw(peer_.qp, unacknowledged_, sent_);
}

bool Requester::may_finish() {
  if (rnr_streak_ != 0) return false;
  if (congestion_) return !congestion_->peer_is_silent();
  DirectPath* const direct = peer_.direct();
  if (direct == nullptr) return retry_.linked();
  if (!direct->rouse()) return false;
  if (retry_.linked()) return true;
  if (!settling_ || settling_->first != sending_) settling_ = {sending_, direct->mark()};
  return in_flight() != 0 && direct->may_still_answer(settling_->second);
}

void Requester::on_response(const Run& run, Payload payload) {
  const bool answer = run.operation != Operation::acknowledge;
  const Psn last = run.psn + (run.packets() - 1);
  if (last - unacknowledged_ < 0 || last - sent_ >= 0) [[unlikely]] {
    // The peer is there, and has had all but what we are sending. A stopped one's keeper says this,
    // and so does an XRC target that waits for another process.
    if (!answer && run.syndrome.is_ack() && run.psn + 1 == unacknowledged_ &&
        (congestion_ || peer_.service == wire::Service::xrc)) {
      peer_is_held_up_ = true;
      return;
    }
    // A duplicate, unless the two ends never agreed on the PSN.
    if (!answered_once_ && !answer) peer_expects_ = run.syndrome.is_ack() ? run.psn + 1 : run.psn;
    return;
  }
  if (answer) {
    on_answer(run, payload);
  } else if (!run.syndrome.is_ack()) [[unlikely]] {
    on_nak(run);
  } else {
    on_ack(run.psn + 1);
  }
  if (next_ != queue_.end() && qp_.state() != IBV_QPS_ERR) transmit();
}

void Requester::on_ack(Psn end) {
  if (end - unacknowledged_ > 0 && end - sent_ <= 0 && !acknowledge_before(end)) [[unlikely]] {
    on_loss(lost_responses);
  }
}

// Completes what lies before `end`. False if a request in there still lacks its answer.
bool Requester::acknowledge_before(Psn end) {
  const Psn before = unacknowledged_;
  // Most requests are unsignaled. They are counted, and retired together.
  Psn reached = before;
  std::uint32_t unsignaled = 0;
  while (end - reached > 0) {
    const SendRequest& request = queue_[queue_.oldest() + unsignaled];
    if (needs_answer(request)) break;
    reached = request.first_psn + request.packets;
    if (reached - end > 0) {
      reached = end;
    } else if (!request.has(IBV_SEND_SIGNALED)) {
      ++unsignaled;
    } else {
      qp_.complete_unsignaled_sends(std::exchange(unsignaled, 0));
      unacknowledged_ = reached;
      qp_.complete_send();
    }
  }
  qp_.complete_unsignaled_sends(unsignaled);
  unacknowledged_ = reached;
  if (reached != before) note_progress(before);
  return end - unacknowledged_ <= 0;
}

void Requester::note_progress(Psn before) {
  const bool overtaken = sending_ - unacknowledged_ < 0;
  if (congestion_) congestion_->on_progress(unacknowledged_, unacknowledged_ - before, overtaken);
  progressed_ = true;
  answered_once_ = peer_.reliable();
  recovering_ = false;
  retries_ = 0;
  rnr_streak_ = 0;
  while (!questions_.empty() && questions_.front() - unacknowledged_ <= 0) questions_.pop_front();
  // After a rewind, answers to the first attempt can overtake the second.
  if (overtaken) [[unlikely]] {
    rewind();
  }
  if (qp_.state() == IBV_QPS_SQD) [[unlikely]] {
    qp_.check_drained();
  }
}

void Requester::on_answer(Run run, Payload payload) {
  if (!acknowledge_before(run.psn)) return on_loss(lost_responses);
  if (const std::int32_t seen = unacknowledged_ - run.psn; seen > 0) {
    run.skip(seen);
    payload.skip(seen * run.mtu);
  }
  const SendRequest& request = queue_[queue_.oldest()];
  const bool atomic = verbs::is_atomic(request.opcode);
  const std::uint32_t offset = offset_of(run.psn, request);
  const std::uint32_t left = verbs::fetches(request.opcode) ? request.length - offset : 0;
  if (!needs_answer(request) || atomic != (run.operation == Operation::atomic_acknowledge)) {
    return fail(IBV_WC_BAD_RESP_ERR, "the peer's response is for another kind of request");
  }
  const std::uint32_t packets = run.packets();
  if (atomic) {
    if (run.length != 0)
      return fail(IBV_WC_BAD_RESP_ERR, "the peer's atomic response has a payload");
    payload = Payload(reinterpret_cast<const std::byte*>(&run.operand));
    run.length = left;
  } else if (run.length != std::min<std::uint64_t>(left, std::uint64_t{packets} * peer_.mtu) ||
             packets != peer_.packets_for(run.length)) {
    return fail(
        IBV_WC_BAD_RESP_ERR,
        text("the peer's response has the wrong length; is its path_mtu {} too?", peer_.mtu));
  }

  Segments memory;
  if (const auto resolved = qp_.resolve(request, offset, run.length, memory); !resolved) {
    return fail(IBV_WC_LOC_PROT_ERR, qp_.device().keys.describe(resolved.error()));
  }
  if (seam_.place(payload, memory, run.length != left) != Placed::done) {
    return fail(IBV_WC_LOC_PROT_ERR, unmapped_page);
  }
  unacknowledged_ = unacknowledged_ + packets;
  if (run.length == left) qp_.complete_send();
  note_progress(run.psn);
}

void Requester::on_nak(const Run& run) {
  if (!acknowledge_before(run.psn)) return on_loss(lost_responses);
  if (run.syndrome == wire::nak_sequence) {
    ++qp_.counters().sequence_naks;
    return on_loss("the peer keeps missing its packets");
  }
  // Nothing was lost, so this is no retry.
  if (run.syndrome == wire::nak_resend && peer_.direct() != nullptr) {
    progressed_ = true;
    return rewind();
  }
  const std::uint32_t peer = peer_.qp.value;
  if (run.syndrome.is_rnr()) {
    if (waiting_for_receiver_) return;
    ++qp_.counters().rnr_naks;
    const std::uint8_t allowed = qp_.attributes().rnr_retry;
    if (rnr_streak_++ >= allowed && allowed != endless_rnr_retries) {
      return fail(
          IBV_WC_RNR_RETRY_EXC_ERR,
          text("QP {:#x} had no receive posted, through rnr_retry {} retries. Post "
               "receives sooner, or set rnr_retry to 7 to wait for ever; under rdma_cm that "
               "is the rnr_retry_count which the PEER gives to rdma_connect or rdma_accept",
               peer, allowed));
    }
    // The peer is alive, so earlier timeouts no longer count against it.
    retries_ = 0;
    recovering_ = false;
    waiting_for_receiver_ = true;
    if (congestion_) congestion_->on_receiver_not_ready();
    rewind();
    return timer_.start(rnr_pause(wire::rnr_delay_for(run.syndrome.rnr_timer())));
  }

  const std::string target = describe_target(queue_[queue_.oldest()]);
  if (run.syndrome == wire::nak_access) {
    fail(IBV_WC_REM_ACCESS_ERR,
         text("QP {:#x} refused {}; the key, its range or its rights are wrong", peer, target));
  } else if (run.syndrome == wire::nak_invalid_request) {
    fail(IBV_WC_REM_INV_REQ_ERR,
         text("QP {:#x} refused {}; look at its receive's length, its qp_access_flags, its "
              "max_dest_rd_atomic and its path_mtu",
              peer, target));
  } else if (run.syndrome == wire::nak_operation) {
    fail(IBV_WC_REM_OP_ERR,
         text("QP {:#x} could not take {}; its receive names bad memory", peer, target));
  }
}

// The peer names only the least. An adapter retries without the processor, and we cannot, so a long
// wait is overshot by up to an eighth.
Duration Requester::rnr_pause(Duration least) {
  constexpr Duration longest = 50ms;
  if (rnr_streak_ == 1) rnr_waited_ = {};
  const Duration pause = std::max(least, std::min(rnr_waited_ / 8, longest));
  if (rnr_waited_ < inspect::patience && rnr_waited_ + pause >= inspect::patience) {
    inspect::explain(
        "QP {:#x} has waited {} s for QP {:#x} to post a receive{}, and with rnr_retry {} it goes "
        "on "
        "waiting. The peer must post one for each SEND or immediate",
        qp_.number().value, inspect::patience.count(), peer_.qp.value,
        congestion_ ? " or to resume" : "", qp_.attributes().rnr_retry);
  }
  rnr_waited_ += pause;
  return pause;
}

void Requester::on_loss(const char* cause) {
  if (waiting_for_receiver_ || std::exchange(recovering_, true)) return;
  if (congestion_) {
    // A window finds its size by losing packets, which the program must not pay for.
    congestion_->on_loss();
  } else if (retries_++ >= qp_.attributes().retry_cnt) {
    return fail(IBV_WC_RETRY_EXC_ERR, cause);
  }
  progressed_ = true;  // the new attempt gets a full period
  rewind();
}

void Requester::rewind() {
  if (congestion_) congestion_->on_rewind();
  next_ = queue_.oldest();
  sending_ = unacknowledged_;
  questions_.clear();
  settling_.reset();
}

void Requester::start_ack_timer() {
  progressed_ = false;
  mark_.reset();
  const std::uint8_t timeout = qp_.attributes().timeout;
  if (timeout == 0) return timer_.start(inspect::patience);
  // With many peers on the host, each timer would otherwise wake the progress thread by itself.
  if (peer_.lane() != nullptr && !congestion_)
    return timer_.start_roughly(wire::timeout_for(timeout));
  if (!congestion_) return timer_.start(wire::timeout_for(timeout));
  peer_is_held_up_ = false;
  congestion_->take_time_queued();
  timer_.start_at(congestion_->deadline_in(congestion_->honour(wire::timeout_for(timeout))));
}

void Requester::on_timer() {
  if (std::exchange(waiting_for_receiver_, false)) return transmit();
  const bool queued_to_resend = congestion_ && congestion_->is_queued() && sent_ != unacknowledged_;
  if (in_flight() == 0 && !queued_to_resend) return;
  if (progressed_) return start_ack_timer();
  // The peer cannot answer what stands in our own queue.
  if (const Duration queued = congestion_ ? congestion_->take_time_queued() : Duration{};
      queued != Duration{}) {
    return timer_.start_at(congestion_->deadline_in(std::max(queued, shortest_patience)));
  }

  const ibv_qp_attr& attributes = qp_.attributes();
  DirectPath* const direct = peer_.direct();
  if (direct != nullptr && !mark_) mark_ = direct->mark();
  if (direct != nullptr && direct->may_still_answer(*mark_)) {
    if (attributes.timeout == 0) return timer_.start(inspect::patience);
    return timer_.start(std::max(wire::timeout_for(attributes.timeout) / 2, shortest_patience));
  }
  if (attributes.timeout == 0) {
    if (std::exchange(peer_is_held_up_, false)) return timer_.start(inspect::patience);
    return inspect::explain(
        "QP {:#x} has had no answer from QP {:#x}, and with timeout 0 it never sends again or "
        "fails; set timeout to 14 or more. As for the peer: {}",
        qp_.number().value, peer_.qp.value, cause_of_silence());
  }
  if (std::exchange(peer_is_held_up_, false)) {
    retries_ = 0;
  } else {
    ++qp_.counters().ack_timeouts;
    if (retries_++ >= attributes.retry_cnt) return fail(IBV_WC_RETRY_EXC_ERR, explain_silence());
  }
  rewind();
  transmit();
}

verbs::Wait Requester::wait() const {
  if (rnr_streak_ != 0) return {verbs::Wait::for_receive, rnr_waited_};
  if (!busy()) return {};
  return {verbs::Wait::for_answer, {}, qp_.attributes().timeout == 0 ? cause_of_silence() : ""};
}

std::string Requester::cause_of_silence() const {
  const verbs::Port& port = qp_.port();
  if (!port.has_carrier && peer_.path->nature().lossy)
    return text("{} is down, since {} has no carrier", port.name, port.interface);
  if (!peer_expects_) return peer_.path->explain_silence(peer_.qp);
  return text("it expects PSN {:#x}, and we sent {:#x}; its rq_psn must equal our sq_psn",
              peer_expects_->value, unacknowledged_.value);
}

std::string Requester::explain_silence() const {
  return text("no answer from QP {:#x} after {} retries: {}", peer_.qp.value,
              qp_.attributes().retry_cnt, cause_of_silence());
}

}  // namespace weft::transport::ib
