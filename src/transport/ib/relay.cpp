#include "transport/ib/relay.hpp"

namespace weft::transport::ib {
namespace {

constexpr std::size_t most_waiting_bytes = 4 << 20;

wire::Psn psn_after(const wire::Run& run, const Peer& peer) {
  return run.psn + (run.operation == wire::Operation::read ? peer.packets_for(run.reth.length)
                                                           : run.packets());
}

}  // namespace

void Relay::on_request(const wire::Run& run, Payload payload) {
  if (waiting_.empty()) {
    const std::int32_t behind = responder_.expected() - run.psn;
    const bool is_new = behind >= 0 && static_cast<std::uint32_t>(behind) < run.packets();
    if (!is_new || !responder_.executor_.is_foreign(run))
      return responder_.on_request(run, payload);
    wire::Run rest = run;
    if (behind != 0) rest.skip(behind);
    payload.skip(behind * run.mtu);
    hold(rest, payload);
    return advance();
  }
  const wire::Psn next = psn_after(waiting_.back().run, responder_.peer_);
  if (run.psn == next && !has_gap_) return hold(run, payload);
  has_gap_ = has_gap_ || psn_after(run, responder_.peer_) - next > 0;
  // The requester has timed out. This tells it that we are here, so that it costs no retry.
  if (run.psn - next < 0) responder_.reassure();
}

void Relay::hold(wire::Run run, Payload payload) {
  for (;;) {
    Waiting part{run};
    part.run.shorten_to(std::min(run.length, largest_errand));
    part.run.flags |= wire::Run::ack_request;
    part.payload.resize(part.run.length);
    if (waiting_bytes_ >= most_waiting_bytes ||
        (run.length != 0 && payload.place(Segments(plain_segment(
                                part.payload.data(), part.run.length))) != Placed::done)) {
      has_gap_ = true;
      return;
    }
    waiting_bytes_ += sizeof part + part.payload.size();
    const wire::Run held = waiting_.emplace_back(std::move(part)).run;
    if (held.length == run.length) return;
    run.skip(held.packets());
    payload.skip(held.length);
  }
}

void Relay::advance() {
  while (!awaited_ && !waiting_.empty()) {
    const Waiting& next = waiting_.front();
    if (responder_.executor_.is_foreign(next.run) && responder_.would_execute(next.run)) {
      awaited_ = send(Errand::Kind::execute, next.run, next.payload);
      if (!next.run.has(wire::Run::last)) unfinished_ = next.run.srq;
      return;
    }
    responder_.on_request(next.run, Payload(next.payload.data()));
    waiting_bytes_ -= sizeof next + next.payload.size();
    waiting_.pop_front();
  }
  if (waiting_.empty() && std::exchange(has_gap_, false)) responder_.ask_again();
}

void Relay::on_report(const Report& report, std::span<const std::byte> bytes) {
  const std::string_view cause(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (piece_ && piece_->serial == report.serial) {
    if (report.refusal == 0) {
      piece_->bytes = std::vector(bytes.begin(), bytes.end());
    } else {
      piece_->bytes = fail(Refusal::access);
    }
    return qp_.engine().agenda.add(responder_.respond_);
  }
  if (awaited_ != report.serial) return;
  awaited_.reset();
  const Waiting done = std::move(waiting_.front());
  waiting_bytes_ -= sizeof done + done.payload.size();
  waiting_.pop_front();
  if (done.run.has(wire::Run::last)) unfinished_.reset();
  responder_.executor_.take_as_executed(
      report, cause, [&] { responder_.on_request(done.run, Payload(done.payload.data())); });
  advance();
}

Result<Segments, Refusal> Relay::fetch(wire::Psn psn, const ReadSource& source) {
  const std::uint32_t length = std::min(source.length, largest_errand);
  if (!piece_ || piece_->psn != psn) {
    wire::Run run{.operation = wire::Operation::read, .srq = source.srq};
    run.reth = {source.address, source.key, length};
    piece_ = {psn, send(Errand::Kind::fetch, run)};
  }
  if (!piece_->bytes) return fail(Refusal::lost);
  WEFT_CHECK(*piece_->bytes);
  std::vector<std::byte>& bytes = **piece_->bytes;
  if (bytes.size() < length) return fail(Refusal::access);
  return Segments(plain_segment(bytes.data(), length));
}

void Relay::stop() {
  if (unfinished_) send(Errand::Kind::abandon, {.srq = *std::exchange(unfinished_, std::nullopt)});
  awaited_.reset();
  piece_.reset();
}

std::uint32_t Relay::send(Errand::Kind kind, wire::Run run, std::vector<std::byte> payload) {
  // A report may outlast its target, and meet another of the same number.
  static constinit std::atomic<std::uint32_t> last_serial{0};
  const Peer& peer = responder_.peer_;
  run.dest_qp = peer.own_qp;
  run.source_qp = peer.qp;
  run.mtu = peer.mtu;
  const Errand errand{kind, ++last_serial, *qp_.xrc_domain()->file,
                      qp_.attributes().qp_access_flags, run};
  courier_.carry(errand, std::move(payload));
  return errand.serial;
}

}  // namespace weft::transport::ib
