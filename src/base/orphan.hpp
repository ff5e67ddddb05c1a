// Starts a program of Weft's own, which the host program must not notice.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/result.hpp"

namespace weft::orphan {

/// The path of a file in the folder that this library was loaded from. Empty if that is not known.
std::string beside_library(std::string_view name);

/// False where an orphan would become this process's child after all, or the first process of a PID
/// namespace that the program has made for its own children.
bool is_possible();

/// It is nobody's child but init's, so no `wait` finds it and no SIGCHLD comes of it. It has a
/// session of its own, no environment and every signal blocked. It gets `descriptors` under their
/// numbers, and must close the others. If it cannot be run, they are just closed.
Status start(const std::vector<std::string>& command, std::span<const int> descriptors);

}  // namespace weft::orphan
