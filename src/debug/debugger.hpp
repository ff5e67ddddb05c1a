// A process's checks, faults and trace. They outlast any one opening of the device.
#pragma once

#include "debug/completions.hpp"
#include "debug/events.hpp"
#include "debug/faults.hpp"
#include "debug/portability.hpp"
#include "debug/sends.hpp"
#include "debug/tracer.hpp"
#include "debug/worst_case.hpp"

namespace weft::debug {

struct Checks : Pinned {
  Checks(Stacks& stacks, const Journal& journal) : ledger(stacks, journal) {}

  Ledger ledger;
  ReceiveChecks receives{ledger};
  SendChecks sends{ledger, receives};
  CompletionChecks completions{ledger, receives};
  PortabilityChecks portability{ledger};
};

/// Needs the lock.
class Debugger final : Pinned, public verbs::Overseer {
 public:
  Debugger(const Settings& settings, const Debugger* inherited);

  /// Applies the faults that name `device`, or those that name none if that is empty.
  Status admit(Call call, std::string_view device);
  Status admit_pinning(const void* start, std::uint64_t length, const verbs::Region* replaced);

  Journal journal;
  Stacks stacks;
  Faults faults;
  Events events{faults};
  std::optional<Checks> checks;
  std::optional<WorstCase> worst_case;
  std::optional<Tracer> tracer;
  /// The parent's, after a fork. Like its session, it is never destroyed.
  const Debugger* inherited;

 private:
  void on_claimed(const verbs::Occupancy& queue, std::uint64_t id) override;
  void on_completed(const verbs::Completion& completion) override;
  bool may_announce_old(verbs::CompletionQueue& cq) override;
  bool defers_event(verbs::CompletionQueue& cq) override;
  bool defers_answer(Task& answer) override;
  Trace trace_of(Call call);
};

/// The process's debugger, which is made if there is none yet.
Debugger& start_debugger(const Settings& settings);
/// For a forked child, whose next call reads them again.
void forget_settings();

}  // namespace weft::debug
