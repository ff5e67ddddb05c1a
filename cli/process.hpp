// Running the user's command so that it behaves as if `weft` were not there.
#pragma once

#include <string>
#include <vector>

#include "base/result.hpp"

namespace weft::cli {

/// Replaces this process. If that fails, says why and returns the status a shell would give.
int become(const std::vector<std::string>& command);

/// Runs the command as a child, forwarding signals to it, and gives its wait status.
Result<int> supervise(const std::vector<std::string>& command);

/// The exit status for a wait status. If a signal ended the child, it ends this process too.
int pass_on(int wait_status);

}  // namespace weft::cli
