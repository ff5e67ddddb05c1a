// Most traffic is an RC SEND of one packet that comes in its turn, and the ACK for it. Each
// function here does that case in a straight line. It gives false, having changed nothing, at the
// first thing that is unusual, and the general code then decides. So no error is ever reported from
// here.
#include "transport/ib/requester.hpp"
#include "transport/ib/responder.hpp"

namespace weft::transport::ib {

// For a queue pair in RTS.
bool Requester::send_brief() {
  using wire::Run;
  verbs::SendRequest& request = queue_[next_];
  const bool alone_in_line = next_ == numbered_ && next_ + 1 == queue_.end() && rnr_streak_ == 0 &&
                             !retry_.linked() &&
                             unassigned_ - unacknowledged_ < most_packets_before_a_request;
  if (!alone_in_line || peer_.service != wire::Service::rc || congestion_ ||
      (request.opcode != IBV_WR_SEND && request.opcode != IBV_WR_SEND_WITH_IMM) ||
      request.has(IBV_SEND_FENCE) || request.length - 1 >= peer_.mtu) [[unlikely]] {
    return false;
  }
  const std::uint8_t flags = Run::first | Run::last | Run::ack_request |
                             (request.has(IBV_SEND_SOLICITED) ? Run::solicited : 0) |
                             (request.opcode == IBV_WR_SEND_WITH_IMM ? Run::with_immediate : 0);
  const std::byte* const payload = qp_.plain_payload(request);
  if (payload == nullptr ||
      !peer_.send_brief(peer_.brief(wire::Operation::send, flags, sending_, request.immediate),
                        {payload, request.length})) [[unlikely]] {
    return false;
  }
  request.first_psn = sending_;
  request.packets = 1;
  sending_ = sent_ = unassigned_ = sending_ + 1;
  numbered_ = ++next_;
  qp_.engine().counters.count_sent(request.length, 1);
  if (!timer_.running()) [[unlikely]] {
    start_ack_timer();
  }
  return true;
}

// For a SEND on RC.
bool Responder::take_brief(const wire::Run& run, Payload payload) {
  using wire::Run;
  constexpr std::uint8_t whole = Run::first | Run::last | Run::ack_request;
  const bool whole_send = (run.flags & (whole | Run::with_invalidate)) == whole &&
                          run.mtu == peer_.mtu && run.length - 1 < run.mtu;
  if (!whole_send || run.psn != expected_ || fatal_ || executor_.in_message() ||
      qp_.awaits_first_request() || payload.data() == nullptr ||
      !qp_.receiver().fill_at_once(qp_.device().keys, {payload.data(), run.length})) [[unlikely]] {
    return false;
  }
  const bool immediate = run.has(Run::with_immediate);
  ibv_wc wc{.opcode = IBV_WC_RECV,
            .byte_len = run.length,
            .imm_data = immediate ? run.immediate : 0,
            .src_qp = peer_.qp.value,
            .wc_flags = immediate ? unsigned{IBV_WC_WITH_IMM} : 0};
  qp_.complete_receive(wc, run.has(Run::solicited));
  inspect::Counters& counters = qp_.engine().counters;
  counters.count_received(run.length, 1);
  counters.note_traffic();
  nak_sent_ = false;
  msn_ = (msn_ + 1) & wire::mask24;
  acknowledge(wire::ack_without_credits, std::exchange(expected_, expected_ + 1));
  return true;
}

bool Responder::acknowledge_briefly() {
  using wire::Run;
  if (!answers_.empty() || !acknowledgement_ || !acknowledgement_->syndrome.is_ack() || fatal_ ||
      peer_.service != wire::Service::rc ||
      !peer_.send_brief(peer_.brief(wire::Operation::acknowledge, Run::first | Run::last,
                                    acknowledgement_->psn, msn_),
                        {})) [[unlikely]] {
    return false;
  }
  qp_.engine().counters.count_sent(0, 1);
  acknowledgement_.reset();
  return true;
}

}  // namespace weft::transport::ib
