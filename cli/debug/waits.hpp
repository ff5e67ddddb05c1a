// What processes wait for, and for whom, in words.
#pragma once

#include "debug/processes.hpp"

namespace weft::cli {

/// Of those that find_processes() gives, and of all that they wait for.
Result<std::string, std::string> explain_waits(const Invocation& invocation);

}  // namespace weft::cli
