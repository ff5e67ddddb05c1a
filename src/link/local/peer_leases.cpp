// Direct access between us and a peer: when it is on, and when a lease beats the rings.
#include "link/local/peer.hpp"
#include "link/local/switchboard.hpp"

namespace weft::link::local {
namespace {

// A leased access costs a system call, which is quicker than waking the peer but slower than a ring
// that is being read. So a stream of them is better off waking it.
constexpr int accesses_that_make_a_stream = 4;

/// A long copy leaves the caches cold, so the next call takes longer to come.
constexpr Duration gap_within_stream(std::uint32_t length) { return Duration{500 + length / 64}; }

}  // namespace

void Peer::trust() {
  if (!outbox_ || host_.settings.rings_only) return;
  outbox_->grant_direct_access(surroundings_.switchboard.sharing());
  check_mutual_trust();
}

void Peer::check_mutual_trust() {
  DirectAccess* const direct = inbox_ != nullptr ? inbox_->direct() : nullptr;
  if (grantor() != nullptr && direct != nullptr && grantor()->holder() == direct->owner())
    direct->enable();
}

void Peer::offer(const transport::Lease& lease) {
  if (grantor() != nullptr) grantor()->offer(lease);
}

DirectAccess* Peer::direct() const {
  return outbox_ && inbox_ != nullptr && !host_.settings.rings_only ? inbox_->direct() : nullptr;
}

bool Peer::ring_suits_bulk(const transport::LeasedAccess& access) const {
  const Way way = access.right == IBV_ACCESS_REMOTE_READ
                      ? read_trials_.choose(inbox_->quicker_way())
                      : outbox_->quicker_way();
  return surroundings_.polled && way == Way::ring;
}

// A WRITE that does not wait can go by reference, but a READ has only the ring.
bool Peer::chooses_to_wait_for_lease(const transport::LeasedAccess& access) {
  if (direct() == nullptr) return false;
  if (direct()->covers_with_shared_pages(access)) return true;
  if (access.right != IBV_ACCESS_REMOTE_READ || !direct()->covers(access)) return false;
  if (!is_stream() || !ring_suits_bulk(access)) return true;
  read_trials_.note(access.length);
  return false;
}

bool Peer::is_stream() const {
  return leased_back_to_back_ >= accesses_that_make_a_stream ||
         outbox_->attention() == Attention::serving;
}

bool Peer::chooses_lease(const transport::LeasedAccess& access) {
  if (direct() == nullptr) return false;
  by_system_call_ = !direct()->covers_with_shared_pages(access);
  if (!by_system_call_) return true;
  const bool bulk = access.length > transport::bulk_bytes;
  const bool bulk_read = bulk && access.right == IBV_ACCESS_REMOTE_READ;
  // A peer that polls does the rest sooner itself, but it may have no core for a READ's copy.
  if ((!outbox_->is_unattended() && !bulk_read) || !direct()->covers(access)) return false;
  const bool back_to_back = Clock::now() - last_leased_access_ < gap_within_stream(access.length);
  leased_back_to_back_ =
      back_to_back ? std::min(leased_back_to_back_ + 1, accesses_that_make_a_stream) : 0;
  if (!is_stream()) return true;
  const bool lease = bulk && !ring_suits_bulk(access);
  if (bulk_read) read_trials_.note(access.length);
  return lease;
}

bool Peer::use_lease(const transport::LeasedAccess& access, const Segments& local) {
  const bool timed = by_system_call_ && access.right == IBV_ACCESS_REMOTE_READ &&
                     local.size() == 1 && local.front().length >= smallest_bulk;
  const Instant start = timed ? Clock::now() : Instant{};
  const bool done = direct() != nullptr && direct()->use_lease(access, local);
  ++leased_accesses_;
  const Instant now = Clock::now();
  if (by_system_call_) last_leased_access_ = now;
  if (timed && done) inbox_->note_cost(Way::kernel, local.front().length, now - start);
  // Shared pages outlive their owner, so a copy that worked says nothing of it.
  return done && outbox_->receiver_lives(now);
}

void Peer::recall(wire::Qpn owner, transport::Recall what) {
  if (grantor() != nullptr) grantor()->recall(owner, what);
}

}  // namespace weft::link::local
