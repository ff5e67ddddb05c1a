// The namespaces that hold a lab as a whole.
#pragma once

#include "lab/plan.hpp"

namespace weft::cli::lab {

/// Leaves the machine's network and mounts. The next child is the first process of the lab, and all
/// the others end with it.
Outcome enclose();

/// For that process: mounts the lab's /proc and its folder, and gives the hosts their names.
Outcome furnish(Size size);

/// Lets the programs that are started from here on enter hosts and change the lab's network. The
/// rights hold only within the lab.
Outcome hand_down_rights();

}  // namespace weft::cli::lab
