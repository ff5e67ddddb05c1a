// The link to the processes of this host and network namespace, this one included.
#pragma once

#include <map>

#include "link/local/groups.hpp"
#include "link/local/names.hpp"
#include "link/local/peer.hpp"

namespace weft::link::local {

class Link final : Pinned, Inbox::Owner, Peer::Exchange {
 public:
  Link(Host& host, Names names, SlotClaim claim);
  Status start() { return accepting_.start(listener_); }

  Status reach(wire::Slot slot) { return peer(slot).reach(); }
  void count_users(wire::Slot slot, int change) { peer(slot).count_users(change); }
  Result<std::shared_ptr<transport::Path>> connect(wire::Slot slot);
  transport::Sent send_datagram(wire::Slot slot, const wire::Route& route, const wire::Run& run,
                                const Segments& payload, Task& retry) {
    Peer& to = peer(slot);
    if (run.dest_qp != wire::management_qpn) to.note_datagram();
    return to.send(run, payload, &route, retry);
  }
  transport::Sent send_multicast(const wire::Route& route, const wire::Run& run,
                                 const Segments& payload, Task& retry);
  const Prober& prober() const { return prober_; }
  Groups& groups() { return groups_; }
  Sharing& sharing() { return sharing_; }
  void revoke(std::uint32_t key);
  /// The settings have changed to rings only.
  void end_leases();

  /// Takes in about `budget` requests and retries blocked senders. Returns how much happened.
  /// With nothing to do it reads two cache lines for each peer process, however many QPs exist.
  std::size_t take_in(std::size_t budget, Taker taker) {
    std::size_t count = 0;
    for (std::size_t left = open_.size(); left > 0 && count < budget; --left) {
      if (++turn_ >= open_.size()) turn_ = 0;
      if (open_[turn_]->has_frames()) count += open_[turn_]->take_in(budget - count, taker);
    }
    if (!congested_.empty()) [[unlikely]] {
      count += serve_congested();
    }
    return count;
  }

  /// Takes in what has arrived by now.
  void catch_up();
  void announce(Attention attention);
  /// The program has polled in vain for a while.
  void on_idle(Instant now);
  /// The program polls enough to be relied on again.
  void declare_attended();

 private:
  Peer& peer(wire::Slot slot) {
    Peer* const known = by_slot_[static_cast<std::uint32_t>(slot)].get();
    return known != nullptr ? *known : add_peer(slot);
  }
  Peer& add_peer(wire::Slot slot);
  void withdraw_share(std::size_t place);
  bool accept_one();
  [[gnu::noinline]] std::size_t serve_congested();

  void on_opened(Inbox& inbox) override;
  void on_granted(Inbox& inbox) override;
  void on_closed(Inbox& inbox) override;
  void on_congested(Peer& peer) override;
  void accept_waiting() override;
  void on_unused(Peer& peer) override;
  void review_soon();
  void retire_unused();

  Sharing sharing_;  // outlives the peers' grantors
  std::vector<std::unique_ptr<Inbox>> open_;
  std::size_t turn_ = 0;
  std::vector<Peer*> congested_;
  std::vector<std::unique_ptr<Inbox>> unopened_;  // oldest first
  std::vector<Peer*> peers_;
  std::array<std::shared_ptr<Peer>, wire::slot_count> by_slot_;

  Host& host_;
  Names names_;
  wire::Slot slot_;
  Prober prober_;
  Groups groups_;
  Descriptor listener_;
  Reactor::Watch accepting_;
  Timer resume_accepting_;

  Timer review_;
  bool review_is_near_ = false;
  /// The peer that fell out of use last keeps its channel a while, since it often comes again.
  Peer* spared_ = nullptr;
  Instant spared_until_;
};

}  // namespace weft::link::local
