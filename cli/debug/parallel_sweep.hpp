// A sweep's runs, shared among processes. A run ends by killing every child of the process that
// made it, so threads would not do.
#pragma once

#include <functional>

#include "debug/report.hpp"
#include "debug/symbols.hpp"

namespace weft::cli {

using SweepStep = std::function<Result<ErrorPath, std::string>(std::size_t index)>;

/// Gives the paths in the order of their indices.
Result<std::vector<ErrorPath>, std::string> sweep_in_parallel(std::size_t count, std::size_t jobs,
                                                              const SweepStep& step,
                                                              Symbols& symbols);

}  // namespace weft::cli
