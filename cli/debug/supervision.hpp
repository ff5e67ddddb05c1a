// Running a program under --check, --report, --fault or --capture.
#pragma once

#include <chrono>
#include <functional>

#include "subcommand.hpp"

namespace weft::cli {

/// The options, beyond the settings, that run_supervised() reads.
std::vector<Option> supervision_options();

inline constexpr std::string_view timeout_option = "timeout";
/// Nothing if it is not given.
Result<std::optional<std::chrono::nanoseconds>, std::string> read_timeout(
    const Invocation& invocation);

/// Makes sure that the capture, if there is to be one, can be written. --capture also empties it.
Result<void, std::string> prepare_capture(const Invocation& invocation);

/// Gives the status to exit with. If the invocation needs no supervisor, this just calls
/// `program`. Otherwise that runs in a child, which may exec, and this process prints the findings
/// of all its descendants. Call it before starting a thread or using RDMA.
int run_supervised(const Invocation& invocation, const std::function<int()>& program,
                   std::optional<std::chrono::nanoseconds> time_limit = {});

}  // namespace weft::cli
