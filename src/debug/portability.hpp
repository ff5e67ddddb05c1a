// Under --check: what works here, and on some hardware, only by luck.
#pragma once

#include "debug/ledger.hpp"
#include "verbs/queue_pair.hpp"

namespace weft::debug {

class PortabilityChecks {
 public:
  explicit PortabilityChecks(Ledger& ledger) : ledger_(ledger) {}

  void on_modified(verbs::QueuePair& qp, int mask);
  /// Arming has raised an event for a completion that was there already.
  void on_announcing_old(const verbs::CompletionQueue& cq);
  void on_polling(const verbs::CompletionQueue& cq) { forget(&cq); }
  void on_awaiting_event(const verbs::Object& channel);
  void forget(const verbs::Object* object) {
    if (!lucky_.empty()) lucky_.erase(object);
  }

 private:
  Ledger& ledger_;
  /// CQs that have not been polled since, with the thread that armed each.
  std::unordered_map<const verbs::Object*, std::uintptr_t> lucky_;
};

/// Of a failed completion only wr_id, status, qp_num and vendor_err are valid. This makes the rest
/// say the opposite of the truth.
void spoil_if_failed(ibv_wc& wc);

}  // namespace weft::debug
