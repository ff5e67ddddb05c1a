// The library's names for time and for the heap of deadlines.
#pragma once

#include "base/pinned.hpp"
#include "weft/plumbing/timers.hpp"

namespace weft {

using plumbing::Clock;
using plumbing::Duration;
using plumbing::Instant;
using plumbing::Timer;
using plumbing::Timers;

}  // namespace weft
