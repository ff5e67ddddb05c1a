// The path from one block of our QP numbers to one block on this host: a channel each way. It
// outlives the processes that come and go there.
#pragma once

#include "link/local/inbox.hpp"
#include "link/local/waiting_line.hpp"

namespace weft::link::local {

class Switchboard;

/// One review of the channels and lines that have no user.
struct Retirement {
  Instant now;
  wire::Slot spared;
  // The outcome:
  Instant again = Instant::max();
  bool awaits_reader = false;
};

/// As a node, it is on its link's list while senders wait for room.
class alignas(128) Peer final : public ListNode,
                                public transport::Path,
                                public transport::DirectPath {
 public:
  /// What the peers of one link have in common.
  struct Surroundings {
    Host& host;
    Switchboard& switchboard;
    List<Peer> congested;
    List<transport::Lane> watched;
    /// Whether the program polls this engine.
    bool polled = false;
    /// Some peer may have a channel without a user. It is read without the lock.
    std::atomic<bool> wants_review{false};
  };

  Peer(Surroundings& surroundings, Ends ends);

  // The channels, in peer.cpp.
  /// Makes ours now. Fails only in a shortage: a peer that is not there is merely silent.
  Status reach();
  Outbox* outbox() const { return outbox_.get(); }
  Inbox* inbox() const { return inbox_; }
  void set_inbox(Inbox* inbox);
  /// Call it when either channel has come or gone, or instruments have.
  void join_channels();
  /// Its receiver has gone, or has refused it.
  void lose_outbox(Errno cause);
  void count_users(int change) override;
  /// Closes our channel if it has no user. Datagrams have no end that we could see, so they keep it
  /// open for a while.
  void retire(Retirement& retirement);

  // Sending, in peer_sending.cpp.
  transport::Sent send(const wire::Run& run, const Segments& payload, Task& retry) override {
    return send(run, payload, nullptr, retry);
  }
  transport::Sent send(const wire::Run& run, const Segments& payload, const wire::Route* route,
                       Task& retry);
  /// False if `datagram` must wait, in which case `retry` has been enlisted.
  bool admit(const wire::Run& datagram, Task& retry);
  void yield(bool responses, Task& retry) override;
  /// True if that sent anything.
  bool serve_waiters();

  // Silence, in peer_silence.cpp.
  std::string explain_silence(wire::Qpn peer) override;
  transport::Mark mark() override;
  bool may_still_answer(transport::Mark& mark) override;
  /// Takes in all that has come, and all that the peer has acknowledged by reading it.
  void drain();
  bool rouse() override { return outbox_ && outbox_->rouse(Clock::now()); }
  void withdraw(wire::Qpn peer, wire::Psn first, wire::Psn end) override {
    if (outbox_) outbox_->withdraw(peer, first, end);
  }

  // Direct access, in peer_leases.cpp.
  /// The program has connected a queue pair to this block, which shows that it trusts the peer.
  void trust();
  /// Turns direct access on, once each side has granted it to the other.
  void check_mutual_trust();
  Grantor* grantor() const { return outbox_ ? outbox_->grantor() : nullptr; }
  void offer(const transport::Lease& lease) override;
  bool chooses_lease(const transport::LeasedAccess& access) override;
  bool chooses_to_wait_for_lease(const transport::LeasedAccess& access) override;
  bool use_lease(const transport::LeasedAccess& access, const Segments& local) override;
  void recall(wire::Qpn owner, transport::Recall what) override;

 private:
  bool connect();
  void note_unused();
  [[gnu::cold]] void explain_drop(const wire::Run& run, const char* reason) const;
  transport::Sent on_full(const wire::Run& run, Task& retry);
  /// Null unless the peer's memory is within reach.
  DirectAccess* direct() const;
  bool is_stream() const;
  bool ring_suits_bulk(const transport::LeasedAccess& access) const;

  std::unique_ptr<Outbox> outbox_;
  Inbox* inbox_ = nullptr;
  Surroundings& surroundings_;
  Host& host_;
  Ends ends_;
  WaitingLine waiters_;
  Task take_receipts_;

  // Unreliable traffic waits for a full ring, but not for a peer that has stopped reading.
  Timer patience_;
  std::uint32_t read_when_full_ = 0;
  bool given_up_ = false;

  Instant last_leased_access_;  // of those that make a system call
  std::uint32_t leased_accesses_ = 0;
  int leased_back_to_back_ = 0;
  bool by_system_call_ = false;  // the access that was asked about last

  Trials read_trials_;

  int users_ = 0;
  bool sent_datagrams_ = false;  // since the last review
  Instant keep_until_;
  std::uint32_t connections_ = 0;
  Errno last_failure_;
};

}  // namespace weft::link::local
