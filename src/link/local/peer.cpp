// A peer's channels: when they are made, and when they go.
#include "link/local/peer.hpp"

#include "inspect/explain.hpp"
#include "link/local/switchboard.hpp"

namespace weft::link::local {

Peer::Peer(Surroundings& surroundings, Ends ends)
    : Path({.direct = this}),
      surroundings_(surroundings),
      host_(surroundings.host),
      ends_(ends),
      take_receipts_([this] { drain(); }),
      patience_(host_.timers, [this] {
        given_up_ = outbox_ && outbox_->requests().refresh() == read_when_full_;
      }) {}

bool Peer::connect() {
  auto line = surroundings_.switchboard.line_to(wire::slot_of(ends_.to));
  auto outbox =
      line ? Outbox::open(std::move(*line), ends_, surroundings_.watched) : fail(line.error());
  if (!outbox) {
    last_failure_ = outbox.error().value == EPIPE ? Errno{ECONNREFUSED} : outbox.error();
    return false;
  }
  outbox_ = std::move(*outbox);
  ++connections_;
  join_channels();
  note_unused();
  return true;
}

Status Peer::reach() {
  if (outbox_ || connect()) return {};
  if (last_failure_.value != EFBIG && !last_failure_.is_shortage()) return {};
  return inspect::refuse(last_failure_.value, "a peer on this host cannot be reached: {}",
                         last_failure_.value == EFBIG
                             ? "RLIMIT_FSIZE (ulimit -f) allows not one page of shared memory"
                             : errno_text(last_failure_.value));
}

void Peer::set_inbox(Inbox* inbox) {
  inbox_ = inbox;
  join_channels();
  note_unused();
}

void Peer::join_channels() {
  nature_.lane = host_.instruments.see_packets ? nullptr : outbox_.get();
  if (inbox_ != nullptr) inbox_->answer_by(outbox_.get());
}

void Peer::lose_outbox(Errno cause) {
  outbox_.reset();
  join_channels();
  last_failure_ = cause;
  given_up_ = false;
}

void Peer::count_users(int change) {
  users_ += change;
  note_unused();
}

void Peer::note_unused() {
  if (users_ != 0) return;
  surroundings_.wants_review = true;
  if (outbox_) surroundings_.switchboard.on_unused(wire::slot_of(ends_.to));
}

void Peer::retire(Retirement& retirement) {
  constexpr std::chrono::seconds kept_for_datagrams{5};
  if (!outbox_ || users_ != 0) return;
  if (std::exchange(sent_datagrams_, false)) keep_until_ = retirement.now + kept_for_datagrams;
  if (retirement.now < keep_until_) {
    retirement.again = std::min(retirement.again, keep_until_);
  } else if (!waiters_.empty() || !outbox_->all_is_read()) {
    retirement.awaits_reader = true;
  } else if (wire::slot_of(ends_.to) != retirement.spared) {
    return lose_outbox({});
  }
  surroundings_.wants_review = true;
}

}  // namespace weft::link::local
