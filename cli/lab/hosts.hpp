// A host is a network namespace and an IPC namespace, which files in the lab's folder keep alive.
#pragma once

#include "lab/plan.hpp"

namespace weft::cli::lab {

/// Keeps the caller's network namespace as that of the switches.
Outcome keep_switch_room();
std::string switch_room();
Outcome enter_switch_room();

/// Leaves the caller in its network.
Outcome make_host(unsigned host);
Outcome enter_network_of(unsigned host);
/// With its name, its /sys and its label too.
Outcome enter_host(unsigned host);

bool is_on_host(unsigned host);
/// All but the caller.
Outcome kill_processes_of(unsigned host);

}  // namespace weft::cli::lab
