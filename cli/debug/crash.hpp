// Whether any process of a sweep's run crashed.
#pragma once

#include "debug/trial.hpp"

namespace weft::cli {

/// Says how, if a signal or a sanitizer ended one.
std::optional<std::string> crash_in(const Trial& trial);

/// Whether the process with the fault ended without exit(), which it had reached in the first run.
bool victim_vanished(const Trial& trial, const Trial& census);

}  // namespace weft::cli
