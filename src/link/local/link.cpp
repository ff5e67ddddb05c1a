#include "link/local/link.hpp"

#include "link/local/addressed_path.hpp"

namespace weft::link::local {

using transport::Sent;

Link::Link(Host& host, verbs::EngineCore& engine, Switchboard& switchboard)
    : roster_(switchboard.tray(engine.index()), engine.index()),
      surroundings_{host, switchboard},
      engine_(engine) {}

const std::shared_ptr<Peer>& Link::peer(Ends ends) {
  if (const auto known = peers_.find(ends); known != peers_.end()) return known->second;
  return peers_.emplace(ends, std::make_shared<Peer>(surroundings_, ends)).first->second;
}

Result<std::shared_ptr<transport::Path>> Link::connect(wire::Qpn own, wire::Qpn peer,
                                                       const wire::Route* route) {
  const std::shared_ptr<Peer>& path = this->peer({own.block(), peer.block()});
  WEFT_CHECK(path->reach());
  path->trust();
  if (route != nullptr) return {std::make_shared<AddressedPath>(path, *route)};
  return {path};
}

Sent Link::send_multicast(const wire::Route& route, const wire::Run& run, const Segments& payload,
                          Task& retry) {
  surroundings_.switchboard.groups().list_members(route.destination, members_);
  const auto peer_for = [&](wire::Slot member) -> Peer& {
    return *peer({run.source_qp.block(), wire::first_block_of(member)});
  };
  // All or nothing, so that a retry gives nobody the datagram twice.
  for (const wire::Slot member : members_) {
    if (!peer_for(member).admit(run, retry)) return {Sent::blocked};
  }
  for (const wire::Slot member : members_) {
    if (peer_for(member).send(run, payload, &route, retry).outcome == Sent::fault)
      return {Sent::fault};
  }
  return {Sent::taken, run.length};
}

template <class Visit>
void Link::for_each_grantor(Visit visit) {
  for (const auto& [ends, peer] : peers_) {
    if (Grantor* const grantor = peer->grantor()) visit(*grantor);
  }
}

void Link::revoke(std::uint32_t key) {
  for_each_grantor([key](Grantor& grantor) { grantor.revoke(key); });
}

void Link::withdraw_share(std::size_t place) {
  for_each_grantor([place](Grantor& grantor) { grantor.withdraw_share(place); });
}

void Link::end_leases() {
  for_each_grantor([](Grantor& grantor) { grantor.end_leases(); });
  for (const auto& [ends, peer] : peers_) peer->join_channels();
}

std::size_t Link::serve_congested() {
  std::size_t served = 0;
  surroundings_.congested.for_each([&](Peer& peer) { served += peer.serve_waiters() ? 1 : 0; });
  host().agenda.run_all();
  return served;
}

void Link::catch_up() {
  roster_.drain();
  if (!surroundings_.congested.empty()) serve_congested();
}

void Link::announce(Attention attention) {
  roster_.announce(attention);
  surroundings_.polled = attention == Attention::polling;
  if (attention != Attention::asleep) return;
  surroundings_.congested.for_each([](Peer& peer) {
    if (Outbox* const outbox = peer.outbox())
      outbox->channel().wants_room.store(1, std::memory_order_relaxed);
  });
}

void Link::on_idle() {
  if (surroundings_.watched.empty()) return;
  const Instant now = Clock::now();
  surroundings_.watched.for_each(
      [now](transport::Lane& lane) { static_cast<Outbox&>(lane).watch_for_stall(now); });
}

void Link::declare_attended() {
  roster_.for_each([](Inbox& inbox) { inbox.set_unattended(false); });
}

Inbox* Link::open(std::unique_ptr<Inbox> inbox) {
  const Hold held(engine_.mutex());
  Peer& sender = *peer(inbox->ends().reversed());
  Inbox* const opened = roster_.add(std::move(inbox));
  if (opened != nullptr) sender.set_inbox(opened);
  call();
  return opened;
}

void Link::close(Inbox& inbox) {
  const verbs::Visit visit(engine_);
  inbox.drain(Taker::program);
  if (const auto sender = peers_.find(inbox.ends().reversed());
      sender != peers_.end() && sender->second->inbox() == &inbox) {
    sender->second->set_inbox(nullptr);
  }
  roster_.remove(inbox);
}

void Link::on_doorbell(Inbox& inbox) {
  roster_.flag(inbox);
  call();
}

void Link::on_granted(Inbox& inbox, std::unique_ptr<DirectAccess> direct) {
  const Hold held(engine_.mutex());
  if (inbox.direct() != nullptr) return;
  inbox.set_direct(std::move(direct));
  peer(inbox.ends().reversed())->check_mutual_trust();
}

void Link::on_share(Inbox& inbox, const Message& share, const Descriptor& memfd) {
  const Hold held(engine_.mutex());
  if (inbox.direct() != nullptr) inbox.map_share(share, memfd);
}

void Link::on_refused(const Line& line, Ends ends) {
  const Hold held(engine_.mutex());
  const auto found = peers_.find(ends);
  if (found == peers_.end()) return;
  Peer& peer = *found->second;
  if (peer.outbox() != nullptr && &peer.outbox()->line() == &line) peer.lose_outbox({ENOBUFS});
}

void Link::on_line_closed(const Line& line) {
  const verbs::Visit visit(engine_);
  for (const auto& [ends, peer] : peers_) {
    if (peer->outbox() == nullptr || &peer->outbox()->line() != &line) continue;
    peer->drain();
    peer->lose_outbox({ECONNREFUSED});
  }
  if (!surroundings_.congested.empty()) call();
}

void Link::retire_unused(Retirement& retirement) {
  if (!surroundings_.wants_review.exchange(false)) return;
  const Hold held(engine_.mutex());
  std::erase_if(peers_, [&](const auto& entry) {
    Peer& peer = *entry.second;
    peer.retire(retirement);
    return entry.second.use_count() == 1 && peer.outbox() == nullptr && peer.inbox() == nullptr &&
           !peer.linked();
  });
}

}  // namespace weft::link::local
