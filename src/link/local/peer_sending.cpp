// Sending to a peer, and waiting while its rings are full.
#include "inspect/explain.hpp"
#include "link/local/peer.hpp"

namespace weft::link::local {

using transport::Sent;

Sent Peer::send(const wire::Run& run, const Segments& payload, const wire::Route* route,
                Task& retry) {
  // As on a wire with nobody at the far end, the packets just go.
  if (!outbox_ && !connect()) [[unlikely]] {
    explain_drop(run, "no process on this host and fabric has that QP number");
    return {Sent::taken, run.length};
  }
  if (run.service == wire::Service::ud) sent_datagrams_ = true;
  const Sent sent = outbox_->send(run, payload, route, surroundings_.polled);
  if (sent.outcome == Sent::blocked) [[unlikely]] {
    return on_full(run, retry);
  }
  return sent;
}

void Peer::explain_drop(const wire::Run& run, const char* reason) const {
  if (host_.settings.check && !wire::is_reliable(run.service) && run.dest_qp != wire::multicast_qpn)
    inspect::explain("a datagram or UC message for QP {:#x} was dropped: {}", run.dest_qp.value,
                     reason);
}

bool Peer::admit(const wire::Run& datagram, Task& retry) {
  return !outbox_ || outbox_->has_room_for(datagram) ||
         on_full(datagram, retry).outcome != Sent::blocked;
}

Sent Peer::on_full(const wire::Run& run, Task& retry) {
  constexpr std::chrono::milliseconds patience_for_full_ring{250};
  if (!wire::is_reliable(run.service)) {
    const std::uint32_t read = outbox_->requests().refresh();
    if (given_up_ && read == read_when_full_) {
      ++host_.counters.send_discards;
      explain_drop(run, "its process has stopped taking messages in");
      return {Sent::taken, run.length};
    }
    if (!patience_.running()) {
      given_up_ = false;
      read_when_full_ = read;
      patience_.start(patience_for_full_ring);
    }
  }
  yield(wire::is_response(run.operation), retry);
  return {Sent::blocked};
}

void Peer::yield(bool responses, Task& retry) {
  waiters_.wait(responses, retry, outbox_.get());
  if (linked()) return;
  surroundings_.congested.add(*this);
  host_.on_backlog();
}

bool Peer::serve_waiters() {
  const std::uint32_t before = frames_position(outbox_.get());
  const std::uint32_t leased_before = leased_accesses_;
  waiters_.serve(outbox_);
  if (waiters_.empty()) unlink();
  return !outbox_ || frames_position(outbox_.get()) != before || leased_accesses_ != leased_before;
}

}  // namespace weft::link::local
