// Direct access between us and a peer: when it is on, and when a lease beats the rings.
#include "link/local/peer.hpp"
#include "link/local/switchboard.hpp"

namespace weft::link::local {
namespace {

// A leased access costs a system call, which is quicker than waking the peer but far slower than
// a ring that is being read. So a stream of small ones is better off waking it.
constexpr std::chrono::nanoseconds gap_within_stream{500};
constexpr int accesses_that_make_a_stream = 4;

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

}  // namespace weft::link::local
