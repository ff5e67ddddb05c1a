// A process's place among the others on its host.
#pragma once

#include "base/settings.hpp"
#include "link/local/names.hpp"

namespace weft::adapter {

struct Place {
  link::local::SlotClaim slot;
  Descriptor lane;  // empty if the process cannot use the network
};

/// Starts at a random slot, so that a stale peer is unlikely to meet a new owner.
Result<Place> claim_place(const Settings& settings);

}  // namespace weft::adapter
