// Variables for the middleware that a command may use.
#pragma once

#include <vector>

#include "loader.hpp"
#include "subcommand.hpp"

namespace weft::cli {

Option rdma_only_option();

/// What `--rdma-only` asks for, less any variable that the user has set; and the lists by which
/// Open MPI's launcher takes Weft to other hosts. Ask once the settings are in the environment.
std::vector<Assignment> middleware_variables(const Invocation& invocation);

}  // namespace weft::cli
