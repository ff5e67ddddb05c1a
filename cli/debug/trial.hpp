// One run of a sweep: in a process group of its own, with a time limit and its output kept.
#pragma once

#include <map>
#include <optional>

#include "base/formats/record.hpp"
#include "base/result.hpp"
#include "base/timers.hpp"
#include "debug/evidence.hpp"

namespace weft::cli {

struct Trial {
  struct Limits {
    Duration overall;
    /// For the other processes, once the command or the process with the fault has ended. A server
    /// that waits for a client which gave up has not hung.
    Duration grace;
    std::string fault;
  };

  /// Nothing of the command is left running afterwards. The caller must have no other children,
  /// and its signals stay blocked.
  static Result<Trial, std::string> run(const std::vector<std::string>& command,
                                        const Limits& limits);

  /// Whether the process that has this number in the journal got as far as exit().
  bool exited(std::uint64_t process) const;

  std::vector<Record> records;
  std::optional<Record> firing;
  int leader = 0;
  std::map<int, int> endings;  // wait statuses by PID, of those that we did not kill
  Evidence evidence;
  bool victim_ended = false;
  bool timed_out = false;
  int interruption = 0;  // the signal that told us to stop
  Duration took{};
  std::string output;
};

}  // namespace weft::cli
