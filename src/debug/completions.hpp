// Under --check: whether each CQ could hold all the completions that are owed to it.
#pragma once

#include "debug/receives.hpp"

namespace weft::debug {

/// Keeps a cheap upper bound for each CQ, and counts properly only when that passes its size.
class CompletionChecks {
 public:
  CompletionChecks(Ledger& ledger, ReceiveChecks& receives)
      : ledger_(ledger), receives_(receives) {}

  void on_created(verbs::QueuePair& qp);
  void on_signaled_send(verbs::QueuePair& qp);
  void on_receive(verbs::Object& owner);
  void on_polled(const verbs::CompletionQueue& cq);
  void forget(const void* face);

 private:
  struct Tally {
    std::size_t bound = 0;
    bool reported = false;
  };

  void add(ibv_cq* cq, std::size_t count);
  std::size_t owed_to(const ibv_cq* cq);

  Ledger& ledger_;
  ReceiveChecks& receives_;
  std::unordered_map<const void*, Tally> tallies_;
  /// The CQ on which an SRQ's receives complete. Null if there are several, which may share them.
  std::unordered_map<const void*, ibv_cq*> outlets_;
};

}  // namespace weft::debug
