// Under --check: the receives that are posted and not yet polled, and the memory that they claim.
#pragma once

#include "debug/ledger.hpp"
#include "verbs/queue_pair.hpp"

namespace weft::debug {

/// What the completions of its own receives say of their queue. Null if it has none.
const verbs::Occupancy* occupancy_of(verbs::Object& owner);

/// An owner is a queue pair or an SRQ.
class ReceiveChecks {
 public:
  explicit ReceiveChecks(Ledger& ledger) : ledger_(ledger) {}

  void on_queued(verbs::Object& owner, const ibv_recv_wr& request);
  void on_claimed(const verbs::Occupancy& queue, std::uint64_t id);
  void on_completed(const verbs::Completion& completion);
  /// A program that asks and hears the answer in one buffer rightly writes to it.
  void on_sent_from(pin::Span bytes);
  void on_freeing(pin::Span block, const char* call);
  void on_polled(const verbs::Completion& completion);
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
    Ledger::Posting posting;
    std::uint32_t holders = 1;
    /// Nothing but one message may change it. Otherwise it is not watched.
    bool is_exclusive = true;
    bool is_marked = false;
    /// Of its first bytes, at the post and again when the message has come.
    std::optional<std::uint32_t> digest;
    std::uint64_t remote_writes = 0;  // until then
  };
  struct Receive {
    std::uint64_t id;
    std::vector<std::uintptr_t> claims;
    enum Stage : std::uint8_t { posted, filling, complete } stage = posted;
  };
  using Claims = std::map<std::uintptr_t, Claim>;

  Claims::const_iterator first_overlap(std::uintptr_t start, std::uintptr_t end) const;
  /// False if the memory is left to an earlier claim.
  bool claim(std::uintptr_t start, const Claim& wanted);
  void release(const Receive& receive);
  /// Null if there is none.
  Receive* find(const verbs::Occupancy& queue, std::uint64_t id, Receive::Stage stage);
  /// Takes its digest, and marks it.
  void watch(std::uintptr_t start, Claim& claim);
  /// Ends that, with a finding if the program has touched it.
  void examine(std::uintptr_t start, Claim& claim, const char* when);
  void stop_watching(std::uintptr_t start, Claim& claim);
  std::uint64_t remote_writes(const verbs::Device& device) const;
  /// Drops the receives that have ended without a poll. True if there were any.
  bool catch_up(verbs::Object& owner);

  Ledger& ledger_;
  Claims claims_;  // by start; none overlaps another
  std::unordered_map<verbs::Object*, std::deque<Receive>> queues_;
  /// By what a completion says of its queue. An XRC queue pair fills many.
  std::unordered_map<const verbs::Occupancy*, verbs::Object*> owners_;
  std::uint64_t immediate_writes_ = 0;
};

}  // namespace weft::debug
