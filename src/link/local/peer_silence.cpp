// Whether a peer that has not answered still may, and why it has not.
#include "base/text.hpp"
#include "link/local/peer.hpp"

namespace weft::link::local {

using transport::Drop;

transport::Mark Peer::mark() {
  if (!outbox_) return {};
  return {.connection = connections_, .position = outbox_->requests().position()};
}

bool Peer::may_still_answer(transport::Mark& mark) {
  if (!outbox_ || mark.connection != connections_) return false;
  if (mark.stage == 0 && !outbox_->requests().passed(mark.position)) return true;
  if (outbox_->has_receipts()) {
    host_.agenda.add(take_receipts_);
    return true;
  }
  // The answer may lie in a channel that has not been opened yet.
  if (inbox_ == nullptr) return outbox_->channel().answers != 0;
  return inbox_->may_bring_answer(mark);
}

void Peer::drain() {
  if (inbox_ != nullptr) {
    inbox_->drain(Taker::program);
  } else if (outbox_ && outbox_->has_receipts()) {
    host_.short_path->take_receipts(*outbox_);
  }
}

std::string Peer::explain_silence(wire::Qpn peer) {
  if (!outbox_) {
    if (last_failure_.value != ECONNREFUSED) {
      return text("its process cannot be reached: {}", errno_text(last_failure_.value));
    }
    if (connections_ != 0) return "its process has exited, or closed the device";
    return "no process on this host and fabric has that QP number; check dest_qp_num and --fabric";
  }
  const std::uint32_t drop = outbox_->channel().last_drop.load(std::memory_order_relaxed);
  switch ((drop & wire::mask24) == peer.value ? static_cast<Drop>(drop >> 24) : Drop::none) {
    case Drop::no_such_qp:
      return "its process has no QP of that number; dest_qp_num is wrong, or the QP was destroyed";
    case Drop::not_ready:
      return "it is not in RTR yet";
    case Drop::in_error:
      return "it is in the error state";
    case Drop::wrong_type:
      return "it is a QP of another type";
    case Drop::wrong_address:
      return "it is on another device than our address names, or its own address names another "
             "device than ours";
    case Drop::by_fault:
      return "a fault in its process dropped the packets";
    case Drop::none:
      break;
  }
  return "it took the request, so its own dest_qp_num or GID must be wrong";
}

}  // namespace weft::link::local
