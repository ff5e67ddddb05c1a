#include "debug/crash.hpp"

#include <sys/wait.h>

#include <algorithm>

#include "base/text.hpp"
#include "witness/witness.hpp"

namespace weft::cli {
namespace {

std::optional<std::string> describe_signal(int signal) {
  const auto* const found =
      std::ranges::find(witness::crash_signals, signal, &witness::Signal::number);
  if (found == witness::crash_signals.end()) return std::nullopt;
  return text("killed by {}", found->name);
}

}  // namespace

std::optional<std::string> crash_in(const Trial& trial) {
  for (const SanitizerReport& report : trial.evidence.reports) {
    if (report.kind == SanitizerReport::fatal) return report.summary;
  }
  std::vector<Evidence::Death> deaths = trial.evidence.deaths;
  std::stable_partition(deaths.begin(), deaths.end(),
                        [](const auto& death) { return !death.program.empty(); });
  for (const auto& [signal, pid, program] : deaths) {
    std::optional<std::string> crash = describe_signal(signal);
    if (!crash) continue;
    if (trial.firing && trial.firing->number("pid") == pid) return crash;
    if (!program.empty()) return text("{} in {}[{}]", *crash, program, pid);
    return pid == 0 ? crash : text("{} in process {}", *crash, pid);
  }
  for (const auto& [pid, ending] : trial.endings) {
    // A shell reports its child's signal as a status above 128.
    if (auto crash =
            describe_signal(WIFSIGNALED(ending) ? WTERMSIG(ending) : WEXITSTATUS(ending) - 128))
      return crash;
  }
  return std::nullopt;
}

bool victim_vanished(const Trial& trial, const Trial& census) {
  if (!trial.firing || !trial.victim_ended) return false;
  const std::uint64_t victim = trial.firing->number("process");
  return !trial.endings.contains(trial.firing->number("pid")) && census.exited(victim) &&
         !trial.exited(victim);
}

}  // namespace weft::cli
