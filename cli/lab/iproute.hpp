// iproute2 sets up the lab's links.
#pragma once

#include "lab/plan.hpp"

namespace weft::cli::lab {

/// Gives `ip` or `tc` its commands, a line each, in the caller's network namespace.
Outcome run_batch(const char* tool, const std::string& lines);

}  // namespace weft::cli::lab
