#include "transport/ib/congestion.hpp"

#include <algorithm>
#include <utility>

namespace weft::transport::ib {
namespace {

// In a stream of short posts, a turn also covers the next few, until an answer comes. That spares
// them the window's lock.
constexpr std::uint32_t most_spare_packets = 7;

}  // namespace

Congestion::Congestion(Sender& sender, Turns& turns, const IpAddress& destination,
                       std::uint32_t mtu, Timers& timers)
    : sender_(sender),
      timers_(timers),
      destination_(destination),
      window_(turns.windows().find(destination)),
      share_(turns, mtu, [this] { on_turn(); }),
      timer_(timers, [this] { on_timer(); }) {}

std::uint32_t Congestion::admit(std::uint32_t wanted, std::uint32_t behind) {
  if (probes_ != 0) wanted = 1;
  return has_turn(1, wanted, behind) ? std::min(wanted, credit_) : 0;
}

std::uint32_t Congestion::admit_question(wire::Psn start, std::uint32_t wanted,
                                         std::uint32_t behind) {
  for (std::uint32_t index = 0; index < pieces_.size(); ++index) {
    if (const std::int32_t piece = pieces_[index] - start; piece > 0)
      return has_turn(piece, piece, behind) ? piece : 0;
  }
  return pieces_.full() ? 0 : admit(wanted, behind);
}

// Requests of one packet share a turn. A longer one does not begin in what is left of a turn.
inline bool Congestion::has_turn(std::uint32_t least, std::uint32_t wanted, std::uint32_t behind) {
  if (probes_ != 0 && in_flight_ != 0) return false;
  return pledged_ || credit_ >= wanted || (!queued_ && ask_for_turn(least, wanted, behind));
}

bool Congestion::ask_for_turn(std::uint32_t least, std::uint32_t wanted, std::uint32_t behind) {
  constexpr int doubtful_from = 2;
  const std::uint32_t spare = std::min(in_flight_, most_spare_packets);
  const std::uint32_t most = wanted == 1 && probes_ == 0 ? 1 + std::max(behind, spare) : wanted;
  credit_ = window_->ask(share_, in_flight_, {least, most, probes_ >= doubtful_from}, timers_);
  pledged_ = credit_ != 0;
  queued_ = !pledged_;
  watch_queue();
  return pledged_;
}

void Congestion::on_turn() {
  leave_queue();
  credit_ = window_->claim(share_);
  pledged_ = true;
  sender_.transmit();
}

void Congestion::leave_queue() {
  queued_ = false;
  if (stalled_since_) stalled_ += timers_.now() - *std::exchange(stalled_since_, std::nullopt);
}

void Congestion::on_sent(wire::Psn end, std::uint32_t packets, bool whole) {
  in_flight_ += packets;
  pledged_ = !whole;
  if (packets <= credit_) {
    credit_ -= packets;
  } else {
    // It went back while it stood in the queue, to a larger piece of a READ.
    credit_ = 0;
    window_->hold(share_, in_flight_);
  }
  if (watch_ != Watch::answer) watch(Watch::answer, window_->patience());
  const std::int32_t fresh = highest_ ? end - *highest_ : static_cast<std::int32_t>(packets);
  if (fresh != static_cast<std::int32_t>(packets)) sample_is_ambiguous_ = true;
  if (fresh <= 0) return;
  highest_ = end;
  if (sample_) return;
  sample_ = {end, timers_.now()};
  sample_is_ambiguous_ = false;
}

void Congestion::on_asked(wire::Psn end, std::uint32_t packets) {
  if (pieces_.empty() || end - pieces_.back() > 0) pieces_.push_back(end);
  on_sent(end, packets, true);
}

void Congestion::end_turn() {
  pledged_ = false;
  if (credit_ <= std::min(in_flight_, most_spare_packets)) return;
  credit_ = 0;
  window_->hold(share_, held());
}

void Congestion::on_progress(wire::Psn unacknowledged, std::uint32_t packets, bool overtaken) {
  progressed_ = true;
  while (!pieces_.empty() && pieces_.front() - unacknowledged <= 0) pieces_.pop_front();
  if (highest_ == unacknowledged) highest_.reset();
  SharedWindow::Progress progress{.packets = packets};
  progress.belies_silence = std::exchange(probes_, 0) != 0 && overtaken;
  if (sample_ && unacknowledged - sample_->end >= 0) {
    if (!sample_is_ambiguous_ || progress.belies_silence)
      progress.round_trip = timers_.now() - sample_->sent;
    sample_.reset();
  }
  in_flight_ -= std::min(in_flight_, packets);
  if (!pledged_) credit_ = 0;
  if (watch_ == Watch::rest) watch(Watch::answer, window_->patience());
  window_->on_progress(share_, held(), progress);
  watch_queue();
}

void Congestion::on_loss() {
  probes_ = 0;
  window_->on_sign_of_life();
  window_->on_loss(SharedWindow::Loss::reported, timers_.now());
}

void Congestion::on_receiver_not_ready() {
  probes_ = 0;
  window_->on_sign_of_life();
}

void Congestion::on_rewind() {
  in_flight_ = 0;
  if (!pledged_) credit_ = 0;
  watch_ = Watch::nothing;
  timer_.cancel();
  window_->hold(share_, held());
  watch_queue();
}

void Congestion::stop() {
  window_->withdraw(share_);
  queued_ = pledged_ = false;
  on_rewind();
}

// Five probes in a row take at least 60 ms.
bool Congestion::peer_is_silent() const {
  return probes_ >= 5 || ((probes_ != 0 || queued_) && window_->is_silent(timers_.now()));
}

Duration Congestion::take_time_queued() {
  if (stalled_since_) {
    const Instant now = timers_.now();
    stalled_ += now - *std::exchange(stalled_since_, now);
  }
  return std::exchange(stalled_, {});
}

// Adapters round a short timeout up too. Ours is what we tell peers to allow for an ACK.
Duration Congestion::honour(Duration timeout) const {
  return std::max(
      {timeout, wire::timeout_for(verbs::limits::ack_delay), window_->usual_patience()});
}

Instant Congestion::deadline_in(Duration delay) const {
  return std::chrono::ceil<std::chrono::milliseconds>(timers_.now() + delay);
}

// The timer is not stopped by ACKs, so silence is noticed after one to two periods.
void Congestion::watch(Watch what, Duration delay) {
  watch_ = what;
  progressed_ = false;
  timer_.start_at(deadline_in(delay));
}

void Congestion::watch_queue() {
  if (!queued_ || in_flight_ != 0) return;
  if (!stalled_since_) stalled_since_ = timers_.now();
  if (watch_ != Watch::host) watch(Watch::host, SharedWindow::longest_silence);
}

void Congestion::on_timer() {
  switch (std::exchange(watch_, Watch::nothing)) {
    case Watch::nothing:
      return;
    case Watch::answer:
      if (in_flight_ == 0) return;
      if (progressed_ || sender_.is_held_up()) return watch(Watch::answer, window_->patience());
      return on_silence();
    case Watch::rest:
      sender_.rewind();
      return sender_.transmit();
    case Watch::host:
      if (!queued_) return;
      if (!window_->is_silent(timers_.now()))
        return watch(Watch::host, SharedWindow::longest_silence);
      window_->withdraw(share_);
      leave_queue();
      return sender_.transmit();
  }
}

// That one peer stays silent says nothing more about the path.
void Congestion::on_silence() {
  if (queued_) {
    window_->withdraw(share_);
    leave_queue();
  }
  constexpr int most_doublings = 9;
  const int earlier = std::exchange(probes_, std::min(probes_ + 1, most_doublings));
  if (earlier == 0) {
    window_->on_loss(SharedWindow::Loss::presumed, timers_.now());
    sender_.rewind();
    return sender_.transmit();
  }
  const Duration waited = window_->patience();
  watch(Watch::rest, std::min(waited * (1 << earlier), SharedWindow::longest_patience) - waited);
  window_->hold(share_, held());
}

}  // namespace weft::transport::ib
