// Decides when each fault fires. What it then does is up to the rooms above.
#pragma once

#include <deque>

#include "base/formats/fault_spec.hpp"
#include "base/timers.hpp"
#include "debug/journal.hpp"
#include "verbs/port.hpp"

namespace weft::debug {

class Fault {
 public:
  Fault(FaultSpec spec, std::uint64_t seed, bool injected);

  const FaultSpec& spec() const { return spec_; }
  /// When its `at` has passed.
  Instant start() const { return start_; }
  std::uint64_t fired() const { return fired_; }
  bool spent() const { return fired_ >= spec_.count || withdrawn_; }
  bool is_withdrawn() const { return withdrawn_; }
  void withdraw() { withdrawn_ = true; }
  bool concerns(const verbs::Port& port) const {
    return spec_.device.empty() || spec_.device == port.name;
  }
  bool concerns(const verbs::Port& port, std::uint32_t qp) const {
    return concerns(port) && (spec_.qp == 0 || spec_.qp == qp);
  }

  /// Counts an occasion, and says whether the fault is to fire on it.
  bool chooses();

 private:
  friend class Faults;
  double next_fraction();

  FaultSpec spec_;
  Instant start_;
  bool injected_;
  bool withdrawn_ = false;
  std::uint64_t random_state_;  // its own, so that one fault's choices do not shift another's
  std::uint64_t occasions_ = 0;
  std::uint64_t fired_ = 0;
};

/// A process's faults, which stay at their addresses. Needs the adapter's lock.
class Faults {
 public:
  Faults(const Settings& settings, const Journal& journal);

  void inject(FaultSpec spec, std::optional<std::uint64_t> seed) {
    add(std::move(spec), seed.value_or(seed_), true);
  }
  std::deque<Fault>& all() { return faults_; }

  /// Counts an occasion for each fault that `applies`, and fires the first that chooses it.
  template <class Applies>
  const FaultSpec* strike(Applies applies) {
    Fault* const chosen = choose(applies);
    if (chosen == nullptr) return nullptr;
    note_fired(*chosen);
    return &chosen->spec();
  }

  template <class Applies>
  Fault* choose(Applies applies) {
    Fault* chosen = nullptr;
    for (Fault& fault : faults_) {
      if (applies(fault) && fault.chooses() && chosen == nullptr) chosen = &fault;
    }
    return chosen;
  }

  /// The same for a packet of one of our queue pairs.
  const FaultSpec* strike_packet(const verbs::Port& port, std::uint32_t qp);

  /// The first firing goes into the journal, with `trace` if there is one.
  void note_fired(Fault& fault, const std::function<Trace()>& trace = {});

  /// The process is ending. A supervisor speaks for the faults of its command line.
  void report_unfired(bool supervised) const;

 private:
  void add(FaultSpec spec, std::uint64_t seed, bool injected);

  const Journal& journal_;
  std::uint64_t seed_;
  std::deque<Fault> faults_;
};

}  // namespace weft::debug
