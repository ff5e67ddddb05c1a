// Under --check: the receives that are posted and not yet polled, and the memory that they claim.
#pragma once

#include "debug/ledger.hpp"
#include "verbs/queue_pair.hpp"

namespace weft::debug {

/// An owner is a queue pair or an SRQ.
class ReceiveChecks {
 public:
  explicit ReceiveChecks(Ledger& ledger) : ledger_(ledger) {}

  void on_queued(verbs::Object& owner, const ibv_recv_wr& request);
  void on_polled(verbs::QueuePair* qp, const verbs::Completion& completion);
  void on_deregistering(const verbs::Region& region);
  void forget(verbs::Object& owner);

  std::size_t outstanding(verbs::Object& owner);
  bool claims(const Segment& memory) const;

 private:
  struct Claim {
    std::uintptr_t end;
    std::uint64_t id;
    std::uint32_t key;
    verbs::Object* owner;
    std::uint32_t holders = 1;
  };
  struct Receive {
    std::uint64_t id;
    std::vector<std::uintptr_t> claims;
  };
  using Claims = std::map<std::uintptr_t, Claim>;

  Claims::const_iterator first_overlap(std::uintptr_t start, std::uintptr_t end) const;
  /// False if the memory is left to an earlier claim.
  bool claim(std::uintptr_t start, const Claim& wanted);
  void release(const Receive& receive);
  /// Drops the receives that have ended without a poll. True if there were any.
  bool catch_up(verbs::Object& owner);

  Ledger& ledger_;
  Claims claims_;  // by start; none overlaps another
  std::unordered_map<verbs::Object*, std::deque<Receive>> queues_;
  /// By what a completion says of its queue. An XRC queue pair fills many.
  std::unordered_map<const verbs::Occupancy*, verbs::Object*> shared_queues_;
};

}  // namespace weft::debug
