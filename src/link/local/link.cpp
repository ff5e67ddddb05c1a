#include "link/local/link.hpp"

#include "base/unix_socket.hpp"
#include "inspect/explain.hpp"

namespace weft::link::local {
namespace {

using namespace std::chrono_literals;
using transport::Sent;

// Anyone on the host can connect, so what strangers can make us hold is bounded.
constexpr std::size_t most_unopened = 64;
constexpr std::size_t most_open = 2 * wire::slot_count;

std::unique_ptr<Inbox> extract(std::vector<std::unique_ptr<Inbox>>& list, const Inbox& inbox) {
  const auto found = std::find_if(list.begin(), list.end(),
                                  [&](const auto& entry) { return entry.get() == &inbox; });
  std::unique_ptr<Inbox> owner = std::move(*found);
  list.erase(found);
  return owner;
}

}  // namespace

Link::Link(Host& host, Names names, SlotClaim claim)
    : sharing_({.revoke = [this](std::uint32_t key) { revoke(key); },
                .withdraw = [this](std::size_t place) { withdraw_share(place); }}),
      host_(host),
      names_(std::move(names)),
      slot_(claim.slot),
      prober_(std::move(claim.prober)),
      groups_(names_, slot_, prober_),
      listener_(std::move(claim.listener)),
      accepting_(host.reactor, [this] { accept_one(); }),
      resume_accepting_(host.reactor, [this] { (void)start(); }),
      review_(host.reactor, [this] { retire_unused(); }) {
  congested_.reserve(wire::slot_count);
  peers_.reserve(wire::slot_count);
  open_.reserve(most_open + 1);
}

Peer& Link::add_peer(wire::Slot slot) {
  std::shared_ptr<Peer>& entry = by_slot_[static_cast<std::uint32_t>(slot)];
  entry = std::make_shared<Peer>(host_, static_cast<Peer::Exchange&>(*this),
                                 names_.of("slot", slot), slot, slot_);
  peers_.push_back(entry.get());
  return *entry;
}

Result<std::shared_ptr<transport::Path>> Link::connect(wire::Slot slot) {
  WEFT_CHECK(reach(slot));
  peer(slot).trust(sharing_);
  return {by_slot_[static_cast<std::uint32_t>(slot)]};
}

Sent Link::send_multicast(const wire::Route& route, const wire::Run& run, const Segments& payload,
                          Task& retry) {
  const std::span<const wire::Slot> members = groups_.members(route.destination);
  // All or nothing, so that a retry gives nobody the datagram twice.
  for (const wire::Slot member : members) {
    if (!peer(member).admit(run, retry)) return {Sent::blocked};
  }
  for (const wire::Slot member : members) {
    if (send_datagram(member, route, run, payload, retry).outcome == Sent::fault)
      return {Sent::fault};
  }
  return {Sent::taken, run.length};
}

void Link::revoke(std::uint32_t key) {
  for (Peer* const peer : peers_) peer->revoke(key);
}

void Link::end_leases() {
  for (Peer* const peer : peers_) {
    if (Grantor* const grantor = peer->grantor()) grantor->end_leases();
  }
}

void Link::withdraw_share(std::size_t place) {
  for (Peer* const peer : peers_) {
    if (Grantor* const grantor = peer->grantor()) grantor->withdraw_share(place);
  }
}

void Link::on_congested(Peer& peer) {
  congested_.push_back(&peer);
  host_.on_backlog();
}

std::size_t Link::serve_congested() {
  std::size_t served = 0;
  for (std::size_t index = 0; index < congested_.size();) {
    Peer& peer = *congested_[index];
    served += peer.serve_waiters() ? 1 : 0;
    if (peer.congested()) {
      ++index;
    } else {
      congested_.erase(congested_.begin() + index);
    }
  }
  host_.agenda.run_all();
  return served;
}

void Link::catch_up() {
  accept_waiting();
  for (const auto& inbox : open_) inbox->drain(Taker::program);
  if (!congested_.empty()) serve_congested();
}

void Link::on_unused(Peer& peer) {
  spared_ = &peer;
  spared_until_ = host_.reactor.now() + 100ms;
  review_soon();
}

void Link::review_soon() {
  if (!std::exchange(review_is_near_, true)) review_.start(1ms);
}

void Link::retire_unused() {
  review_is_near_ = false;
  const Instant now = host_.reactor.now();
  if (now >= spared_until_) spared_ = nullptr;
  Instant next = spared_ != nullptr ? spared_until_ : Instant::max();
  for (Peer* const peer : peers_) {
    if (peer != spared_) next = std::min(next, peer->retire(now).value_or(next));
  }
  if (next != Instant::max()) review_.start(next - now);
}

void Link::announce(Attention attention) {
  for (const auto& inbox : open_) inbox->announce(attention);
  if (attention != Attention::asleep) return;
  for (Peer* const peer : congested_) {
    if (Outbox* const outbox = peer->outbox())
      outbox->channel().wants_room.store(1, std::memory_order_relaxed);
  }
}

void Link::on_idle(Instant now) {
  for (Peer* const peer : peers_) {
    if (Outbox* const outbox = peer->outbox()) outbox->watch_for_stall(now);
  }
}

void Link::declare_attended() {
  for (const auto& inbox : open_) inbox->set_unattended(false);
}

bool Link::accept_one() {
  Result<Descriptor> socket = unix_socket::accept(listener_);
  if (!socket) {
    if (socket.error().value == EAGAIN) return false;
    // The connection stays queued, and the listener would be reported again at once.
    inspect::explain("a peer on this host must wait: {}", errno_text(socket.error().value));
    accepting_.stop();
    resume_accepting_.start(100ms);
    return false;
  }
  if (unopened_.size() == most_unopened) unopened_.erase(unopened_.begin());
  auto inbox =
      std::make_unique<Inbox>(host_, static_cast<Inbox::Owner&>(*this), std::move(*socket));
  if (!inbox->watch()) return false;
  unopened_.emplace_back(std::move(inbox))->on_readable();
  return true;
}

void Link::accept_waiting() {
  for (std::size_t index = unopened_.size(); index > 0; --index)
    unopened_[index - 1]->on_readable();
  for (std::size_t count = 0; count < wire::slot_count && accept_one(); ++count) {
  }
}

void Link::on_opened(Inbox& inbox) {
  Peer& sender = peer(inbox.sender());
  std::unique_ptr<Inbox> owner = extract(unopened_, inbox);
  if (open_.size() == most_open) return;
  open_.push_back(std::move(owner));
  sender.set_inbox(&inbox);
}

void Link::on_granted(Inbox& inbox) { peer(inbox.sender()).check_mutual_trust(); }

void Link::on_closed(Inbox& inbox) {
  if (!inbox.is_open()) {
    extract(unopened_, inbox);
    return;
  }
  inbox.drain(Taker::progress_thread);
  Peer& sender = peer(inbox.sender());
  if (sender.inbox() == &inbox) sender.set_inbox(nullptr);
  // It has no more use for us, and our channel costs it a descriptor.
  if (spared_ == &sender) {
    spared_ = nullptr;
    review_soon();
  }
  extract(open_, inbox);
}

}  // namespace weft::link::local
