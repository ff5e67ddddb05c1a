// The first process of a lab. It builds the lab, runs the command on host0, and ends with it.
#pragma once

#include "lab/plan.hpp"
#include "traffic_watch.hpp"

namespace weft::cli::lab {

/// Gives the command's wait status. `traffic` may be null.
Result<int, std::string> run_lab(Plan plan, const Invocation& invocation, TrafficWatch* traffic);

}  // namespace weft::cli::lab
