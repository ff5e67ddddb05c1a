// Finds the processes that have the device open, in this network namespace or lab, and asks them
// things.
#pragma once

#include <sys/types.h>

#include <optional>

#include "base/descriptor.hpp"
#include "base/formats/record.hpp"
#include "subcommand.hpp"

namespace weft::cli {

struct Contact {
  pid_t pid;
  Descriptor socket;
  std::string host;  // in a lab
};

struct Answer {
  pid_t pid;
  std::vector<Record> records;  // none if it is stopped, or too busy
  std::string host;

  /// The PID, after its host if it has one.
  std::string name() const { return (host.empty() ? "" : host + ':') + std::to_string(pid); }
  bool responded() const { return !records.empty(); }
  const Record& summary() const { return records.front(); }
};

/// This user's, or for root everyone's, by PID. An operand picks one process, or its descendants
/// if it does not use RDMA itself, and --fabric picks a fabric.
Result<std::vector<Contact>, std::string> find_processes(const Invocation& invocation);

/// Sends SIGKILL to a process and to all that descend from it.
void kill_family(pid_t ancestor);

/// Asks all at once. A process that ends meanwhile is left out.
std::vector<Answer> ask(const std::vector<Contact>& contacts, const Record& request);

}  // namespace weft::cli
