// What mpirun and other launchers need to start programs on a lab's hosts.
#pragma once

#include <span>

#include "lab/plan.hpp"

namespace weft::cli::lab {

/// Puts `weft` and a stand-in for ssh first on PATH, and names the hosts to MPI. The environment
/// must be complete by now, since it is the one that the stand-in gives to its commands.
Outcome prepare_launchers(Size size);

/// The stand-in. Gives the status to exit with, if it returns.
int act_as_ssh(Size size, std::span<const std::string> arguments);

}  // namespace weft::cli::lab
