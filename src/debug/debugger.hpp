// A process's checks and faults. They outlast any one opening of the device.
#pragma once

#include "debug/completions.hpp"
#include "debug/events.hpp"
#include "debug/faults.hpp"
#include "debug/sends.hpp"

namespace weft::debug {

struct Checks : Pinned {
  Checks(Stacks& stacks, const Journal& journal) : ledger(stacks, journal) {}

  Ledger ledger;
  ReceiveChecks receives{ledger};
  SendChecks sends{ledger, receives};
  CompletionChecks completions{ledger, receives};
};

/// Needs the lock.
class Debugger : Pinned {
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
  /// The parent's, after a fork. Like its session, it is never destroyed.
  const Debugger* inherited;

 private:
  Trace trace_of(Call call);
};

/// The process's debugger, which is made if there is none yet.
Debugger& start_debugger(const Settings& settings);

}  // namespace weft::debug
