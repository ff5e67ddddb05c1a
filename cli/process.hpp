// Running the user's command so that it behaves as if `weft` were not there.
#pragma once

#include <csignal>
#include <functional>
#include <string>
#include <vector>

#include "base/result.hpp"

namespace weft::cli {

/// Replaces this process. If that fails, says why and returns the status a shell would give.
int become(const std::vector<std::string>& command);

/// All but those of job control, which must stop a supervisor too for the shell to notice.
sigset_t watched_signals();
/// Whether the child lacks a signal that its supervisor got with that si_code.
bool needs_forwarding(int signal, int code);

/// Runs `program` in a child that exits with its result, forwards signals to it, and gives its
/// wait status. `meanwhile` is called with its PID many times a second.
Result<int> supervise(const std::function<int()>& program,
                      const std::function<void(pid_t)>& meanwhile = {});

/// What a tool prints, if it can be run at all. Its errors are not shown.
std::string output_of(const std::vector<std::string>& command);

/// The exit status for a wait status. If a signal ended the child, it ends this process too.
int pass_on(int wait_status);

}  // namespace weft::cli
