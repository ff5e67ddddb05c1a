// The path to one slot on this host. It outlives the processes that come and go there.
#pragma once

#include "link/local/inbox.hpp"
#include "link/local/outbox.hpp"

namespace weft::link::local {

class Peer final : public transport::Path {
 public:
  /// What a peer needs from the link.
  class Exchange {
   public:
    /// Call serve_waiters() until the peer is no longer congested.
    virtual void on_congested(Peer& peer) = 0;
    /// Opens the channels that peers have offered, without waiting for the reactor.
    virtual void accept_waiting() = 0;
    /// The peer has a channel, and perhaps no use for it: call retire() soon.
    virtual void on_unused(Peer& peer) = 0;

   protected:
    ~Exchange() = default;
  };

  Peer(Host& host, Exchange& exchange, std::string slot_name, wire::Slot slot, wire::Slot own_slot);

  /// Makes the channel now. Fails only in a shortage: a peer that is not there is merely silent.
  Status reach();
  /// The program has connected a queue pair to this slot, which shows that it trusts the peer.
  void trust(Sharing& sharing);

  transport::Sent send(const wire::Run& run, const Segments& payload, Task& retry) override {
    return send(run, payload, nullptr, retry);
  }
  transport::Sent send(const wire::Run& run, const Segments& payload, const wire::Route* route,
                       Task& retry);
  [[gnu::flatten]] bool send_brief(wire::Brief headers,
                                   std::span<const std::byte> payload) override {
    return outbox_ && outbox_->send_brief(headers, payload);
  }
  /// False if `datagram` must wait, in which case `retry` has been enlisted.
  bool admit(const wire::Run& datagram, Task& retry);
  void yield(bool responses, Task& retry) override;
  std::string explain_silence(wire::Qpn peer) override;
  transport::Mark mark() override;
  bool may_still_answer(transport::Mark& mark) override;
  bool rouse() override { return outbox_ && outbox_->rouse(host_.reactor.now()); }
  void withdraw(wire::Qpn peer, wire::Psn first, wire::Psn end) override {
    if (outbox_) outbox_->withdraw(peer, first, end);
  }
  void count_users(int change) override;
  /// Closes the channel if it has no user, or says when to try again. Datagrams have no end that
  /// we could see, so they keep it open for a while.
  std::optional<Instant> retire(Instant now);
  void note_datagram() { sent_datagrams_ = true; }
  void offer(const transport::Lease& lease) override;
  bool prefers_lease(const transport::LeasedAccess& access) override;
  bool lease_is_worth_waiting_for(const transport::LeasedAccess& access) override;
  bool use_lease(const transport::LeasedAccess& access, const Segments& local) override;
  void recall(wire::Qpn owner, transport::Recall what) override;

  void revoke(std::uint32_t key);
  /// True if that sent anything.
  bool serve_waiters();
  /// As of the last serve_waiters().
  bool congested() const { return listed_; }
  Outbox* outbox() const { return outbox_.get(); }
  Grantor* grantor() const { return outbox_ ? outbox_->grantor() : nullptr; }
  Inbox* inbox() const { return inbox_; }
  void set_inbox(Inbox* inbox) { inbox_ = inbox; }
  /// Turns direct access on, once each side has granted it to the other.
  void check_mutual_trust();

 private:
  struct Lane {
    TaskList waiters;
    bool blocked = false;
    /// During a responder's turn, where the rings stood when it began.
    std::optional<std::uint32_t> turn_start;
  };

  /// Null unless the peer's memory is within reach.
  DirectAccess* direct() const;
  bool connect();
  void on_closed();
  transport::Sent on_full(const wire::Run& run, Task& retry);
  void on_patience_over();
  std::uint32_t frames_position() const { return outbox_ ? outbox_->frames_position() : 0; }
  void serve_responders();

  std::unique_ptr<Outbox> outbox_;
  Inbox* inbox_ = nullptr;
  std::array<Lane, 2> lanes_;  // requests, responses
  bool listed_ = false;

  // Unreliable traffic waits for a full ring, but not for a peer that has stopped reading.
  Timer patience_;
  std::uint32_t read_when_full_ = 0;
  bool given_up_ = false;

  Instant last_leased_access_;  // of those that make a system call
  std::uint32_t leased_accesses_ = 0;
  int leased_back_to_back_ = 0;
  bool by_system_call_ = false;  // the access that was asked about last

  int users_ = 0;
  bool sent_datagrams_ = false;  // since the last retire()
  Instant keep_until_;
  Duration wait_for_reader_{};

  std::uint32_t connections_ = 0;
  Errno last_failure_;
  Host& host_;
  Exchange& exchange_;
  std::string slot_name_;
  wire::Slot slot_;
  wire::Slot own_slot_;
};

}  // namespace weft::link::local
