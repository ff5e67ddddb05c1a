#include "link/local/peer.hpp"

#include <infiniband/verbs.h>

#include "base/text.hpp"
#include "inspect/explain.hpp"

namespace weft::link::local {
namespace {

using namespace std::chrono_literals;
using transport::Drop;
using transport::Sent;

constexpr Duration patience_for_full_ring = 250ms;
constexpr Duration kept_for_datagrams = 5s;

// A leased access costs a system call, which is quicker than waking the peer but far slower than
// a ring that is being read. So a stream of small ones is better off waking it.
constexpr Duration gap_within_stream = 500ns;
constexpr int accesses_that_make_a_stream = 4;

}  // namespace

Peer::Peer(Host& host, Exchange& exchange, std::string slot_name, wire::Slot slot,
           wire::Slot own_slot)
    : patience_(host.reactor, [this] { on_patience_over(); }),
      host_(host),
      exchange_(exchange),
      slot_name_(std::move(slot_name)),
      slot_(slot),
      own_slot_(own_slot) {}

bool Peer::connect() {
  auto outbox = Outbox::connect(host_, slot_name_, own_slot_, [this] { on_closed(); });
  if (!outbox) {
    last_failure_ = outbox.error();
    return false;
  }
  outbox_ = std::move(*outbox);
  ++connections_;
  exchange_.on_unused(*this);
  return true;
}

void Peer::count_users(int change) {
  users_ += change;
  if (users_ == 0 && outbox_) exchange_.on_unused(*this);
}

std::optional<Instant> Peer::retire(Instant now) {
  if (!outbox_ || users_ != 0) return std::nullopt;
  if (std::exchange(sent_datagrams_, false)) keep_until_ = now + kept_for_datagrams;
  if (now < keep_until_) return keep_until_;
  // Otherwise the next channel could overtake this one, or fill a stopped peer's backlog.
  if (listed_ || !outbox_->all_is_read()) {
    wait_for_reader_ = std::clamp<Duration>(2 * wait_for_reader_, 1ms, kept_for_datagrams);
    return now + wait_for_reader_;
  }
  wait_for_reader_ = {};
  given_up_ = false;
  outbox_.reset();
  return std::nullopt;
}

void Peer::on_closed() {
  // What the peer sent before it went still counts, and comes first.
  exchange_.accept_waiting();
  if (inbox_ != nullptr) inbox_->drain(Taker::progress_thread);
  outbox_.reset();
  last_failure_ = {ECONNREFUSED};
  given_up_ = false;
  host_.on_peer_gone(slot_);
}

Status Peer::reach() {
  if (outbox_ || connect()) return {};
  if (last_failure_.value == EFBIG) {
    return inspect::refuse(EFBIG,
                           "a peer on this host cannot be reached: RLIMIT_FSIZE (ulimit -f) allows "
                           "not one page of shared memory");
  }
  if (!last_failure_.is_shortage()) return {};
  return inspect::refuse(last_failure_.value, "a peer on this host cannot be reached: {}",
                         errno_text(last_failure_.value));
}

void Peer::trust(Sharing& sharing) {
  if (!outbox_) return;
  outbox_->grant_direct_access(sharing);
  check_mutual_trust();
}

void Peer::check_mutual_trust() {
  DirectAccess* const direct = inbox_ != nullptr ? inbox_->direct() : nullptr;
  if (grantor() != nullptr && direct != nullptr && grantor()->holder() == direct->owner())
    direct->enable();
}

Sent Peer::send(const wire::Run& run, const Segments& payload, const wire::Route* route,
                Task& retry) {
  // As on a wire with nobody at the far end, the packets just go.
  if (!outbox_ && !connect()) [[unlikely]] {
    return {Sent::taken, run.length};
  }
  const Sent sent = outbox_->send(run, payload, route);
  if (sent.outcome == Sent::blocked) [[unlikely]] {
    return on_full(run, retry);
  }
  return sent;
}

bool Peer::admit(const wire::Run& datagram, Task& retry) {
  return !outbox_ || outbox_->has_room_for(datagram) ||
         on_full(datagram, retry).outcome != Sent::blocked;
}

Sent Peer::on_full(const wire::Run& run, Task& retry) {
  // Linux takes in the connection manager's messages for a stopped process too.
  if (!wire::is_reliable(run.service) && run.dest_qp != wire::management_qpn) {
    const std::uint32_t read = outbox_->requests().refresh();
    if (given_up_ && read == read_when_full_) {
      ++host_.counters.send_discards;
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

void Peer::on_patience_over() {
  given_up_ = outbox_ && outbox_->requests().refresh() == read_when_full_;
}

void Peer::yield(bool responses, Task& retry) {
  Lane& lane = lanes_[responses ? 1 : 0];
  if (lane.turn_start == frames_position()) {
    // It has found no room, so it is still its turn.
    lane.turn_start.reset();
    lane.waiters.add_first(retry);
  } else {
    if (responses && outbox_) ++outbox_->channel().responders_enlisted;
    lane.waiters.add(retry);
  }
  lane.blocked = true;
  if (!std::exchange(listed_, true)) exchange_.on_congested(*this);
}

bool Peer::serve_waiters() {
  const std::uint32_t before = frames_position();
  const std::uint32_t leased_before = leased_accesses_;
  Lane& requesters = lanes_[0];
  requesters.blocked = false;
  while (!requesters.waiters.empty() && !requesters.blocked) requesters.waiters.run_first();
  serve_responders();
  listed_ = !lanes_[0].waiters.empty() || !lanes_[1].waiters.empty();
  return !outbox_ || frames_position() != before || leased_accesses_ != leased_before;
}

void Peer::serve_responders() {
  Lane& lane = lanes_[1];
  for (lane.blocked = false; !lane.waiters.empty() && !lane.blocked;) {
    lane.turn_start = frames_position();
    lane.waiters.run_first();
    if (std::exchange(lane.turn_start, std::nullopt) && outbox_)
      ++outbox_->channel().responders_served;
  }
  if (!lane.waiters.empty() || !outbox_) return;
  // Some may have left the line without a turn.
  Channel& channel = outbox_->channel();
  if (const std::uint32_t all = channel.responders_enlisted; channel.responders_served != all)
    channel.responders_served = all;
}

transport::Mark Peer::mark() {
  if (!outbox_) return {};
  return {.connection = connections_, .position = outbox_->requests().position()};
}

bool Peer::may_still_answer(transport::Mark& mark) {
  if (!outbox_ || mark.connection != connections_) return false;
  if (mark.stage == 0 && !outbox_->requests().passed(mark.position)) return true;
  // The answer may lie in a channel that has not been accepted yet.
  if (inbox_ == nullptr) exchange_.accept_waiting();
  return inbox_ != nullptr && inbox_->may_bring_answer(mark);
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
    case Drop::by_fault:
      return "a fault in its process dropped the packets";
    case Drop::none:
      break;
  }
  return "it took the request, so its own dest_qp_num or GID must be wrong";
}

void Peer::offer(const transport::Lease& lease) {
  if (grantor() != nullptr) grantor()->offer(lease);
}

DirectAccess* Peer::direct() const {
  return outbox_ && inbox_ != nullptr && !host_.settings.rings_only ? inbox_->direct() : nullptr;
}

// One copy beats two through the responses, and a memcpy beats the kernel's.
bool Peer::lease_is_worth_waiting_for(const transport::LeasedAccess& access) {
  if (direct() == nullptr) return false;
  return access.right == IBV_ACCESS_REMOTE_READ ? direct()->covers(access)
                                                : direct()->covers_with_shared_pages(access);
}

bool Peer::prefers_lease(const transport::LeasedAccess& access) {
  if (direct() == nullptr) return false;
  by_system_call_ = !direct()->covers_with_shared_pages(access);
  if (!by_system_call_) return true;
  const Channel& channel = outbox_->channel();
  const bool bulk = access.length > transport::bulk_bytes;
  // A peer that polls does the rest sooner itself, but it would copy a READ's bytes twice.
  const bool needed = channel.unattended.load(std::memory_order_relaxed) != 0 ||
                      (bulk && access.right == IBV_ACCESS_REMOTE_READ);
  if (!needed || !direct()->covers(access)) return false;
  if (bulk) return true;
  if (channel.attention.load(std::memory_order_relaxed) == Attention::serving) return false;
  const bool back_to_back = Clock::now() - last_leased_access_ < gap_within_stream;
  leased_back_to_back_ = back_to_back ? leased_back_to_back_ + 1 : 0;
  return leased_back_to_back_ < accesses_that_make_a_stream;
}

bool Peer::use_lease(const transport::LeasedAccess& access, const Segments& local) {
  const bool done = direct() != nullptr && direct()->use_lease(access, local);
  ++leased_accesses_;
  const Instant now = Clock::now();
  if (by_system_call_) last_leased_access_ = now;
  // Shared pages outlive their owner, so a copy that worked says nothing of it.
  return done && outbox_->receiver_lives(now);
}

void Peer::recall(wire::Qpn owner, transport::Recall what) {
  if (grantor() != nullptr) grantor()->recall(owner, what);
}

void Peer::revoke(std::uint32_t key) {
  if (grantor() != nullptr) grantor()->revoke(key);
}

}  // namespace weft::link::local
