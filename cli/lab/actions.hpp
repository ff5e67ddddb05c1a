// What `weft lab` does inside a lab.
#pragma once

#include <optional>

#include "subcommand.hpp"

namespace weft::cli::lab {

/// For the help.
std::string describe_actions();

/// Gives the status to exit with, or nothing if the first word names no action.
std::optional<int> try_action(std::span<const std::string> words);

}  // namespace weft::cli::lab
