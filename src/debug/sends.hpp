// Under --check: what happens to a send's memory between its post and its completion.
#pragma once

#include "debug/receives.hpp"

namespace weft::debug {

/// A send queue's entry stays intact until it is polled, so an index is enough to remember it by.
class SendChecks {
 public:
  SendChecks(Ledger& ledger, ReceiveChecks& receives)
      : ledger_(ledger), receives_(receives), block_(block_size) {}

  void on_queued(verbs::QueuePair& qp, std::uint32_t index);
  /// A post has got ENOMEM.
  void on_refused(verbs::QueuePair& qp);
  void on_polled(verbs::QueuePair& qp, const ibv_wc& wc);
  /// The program has polled a receive, which may tell it that all its sends have arrived.
  void on_answer(verbs::QueuePair& qp);
  void on_deregistering(const verbs::Region& region);
  void on_freeing(pin::Span block, const char* call);
  void forget(verbs::QueuePair& qp);
  void on_exit();

 private:
  static constexpr std::size_t block_size = 64 * 1024;

  struct Snapshot {
    std::uint32_t index;
    std::uint32_t digest;
    std::uint64_t bytes_received;  // by the device, until then
    bool open_to_peers;
    Ledger::Posting posting;
  };
  /// A piece of the memory of a READ or an atomic.
  struct Target {
    std::uint32_t index;
    pin::Span bytes;
    Ledger::Posting posting;
    bool is_marked;
  };
  struct Queue {
    std::deque<Snapshot> snapshots;
    std::deque<Target> targets;
    std::uint32_t unsignaled = 0;
    std::uint32_t unanswered = 0;  // of the newest requests
    std::optional<std::uint32_t> last_fetch;
    bool is_refused = false;  // its newest post, for want of room
  };

  /// Nothing if the memory has no key, or is unmapped, which it reports.
  std::optional<Snapshot> look_at(verbs::QueuePair& qp, std::uint32_t index);
  void compare(verbs::QueuePair& qp, const Snapshot& before);
  void add_targets(verbs::QueuePair& qp, std::uint32_t index);
  /// True if it makes a finding.
  bool check_frame(verbs::QueuePair& qp, std::uint32_t index, const Ledger::Posting& posting);
  void compare_all(verbs::QueuePair& qp);
  /// The program tries to post one more request.
  void check_signaling(verbs::QueuePair& qp);
  void check_key(verbs::QueuePair& qp, const verbs::SendRequest& request);

  Ledger& ledger_;
  ReceiveChecks& receives_;
  std::unordered_map<verbs::QueuePair*, Queue> queues_;
  std::vector<std::byte> block_;
};

}  // namespace weft::debug
