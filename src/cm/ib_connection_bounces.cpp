// What ICMP does to a connection. A Linux host always has its UDP port open and answers by itself.
// A host where no Weft runs has it closed, and ICMP stands for that answer.
#include "cm/ib_connection.hpp"
#include "cm/id.hpp"
#include "cm/timing.hpp"
#include "inspect/explain.hpp"

namespace weft::cm {

bool IbConnection::awaits_answer_to(const Bounce& bounce) const {
  const bool awaiting = state_ == State::request_sent || state_ == State::reply_sent ||
                        state_ == State::disconnect_sent;
  return awaiting && bounce.destination == path_.route.destination &&
         bounce.message.transaction == transaction_;
}

bool IbConnection::is_requesting(const IpAddress& peer) const {
  return state_ == State::request_sent && path_.route.destination == peer;
}

void IbConnection::on_bounce(Errno error) {
  const bool closed = error.value == ECONNREFUSED;
  if (state_ != State::request_sent) {
    // As with TCP, a path that has worked gets the time to mend.
    if (!closed) return;
    if (state_ == State::disconnect_sent)
      return on_message({.kind = wire::CmKind::disconnect_reply});
    return on_reject({.kind = wire::CmKind::reject, .reason = wire::reject_invalid_id});
  }
  if (!closed) {
    inspect::explain("rdma_connect: ICMP says that {} cannot be reached: {}",
                     id_.remote().ip.to_string(), errno_text(error.value));
    enter(State::closed);
    last_sent_.reset();
    return report(RDMA_CM_EVENT_UNREACHABLE, -error.value);
  }
  // Linux sends six such messages and then one a second, so the grace is taken in one pause.
  if (listener_pause_ < timing::longest_listener_pause) {
    listener_pause_ = timing::longest_listener_pause;
    awaiting_listener_ = true;
    return timer_.start(2 * listener_pause_);
  }
  if (is_lookup())
    return on_lookup_reply(
        {.kind = wire::CmKind::lookup_reply, .reason = wire::lookup_unsupported});
  on_reject({.kind = wire::CmKind::reject, .reason = wire::reject_no_listener});
}

}  // namespace weft::cm
