// A process's place among the others on its host.
#pragma once

#include "fabric/names.hpp"

namespace weft::fabric {

struct Place {
  SlotClaim slot;
  Descriptor lane;  // empty if the process cannot use the network
  /// Kept, so that a lack of descriptors never makes a name look free.
  Prober prober;
};

/// Starts at a random slot, so that a stale peer is unlikely to meet a new owner. EADDRINUSE if
/// all are taken.
Result<Place> claim_place(const Names& names, bool wants_lane);

/// For more QP numbers. The kernel steers packets by lane, so with one it is a slot of that lane.
Result<SlotClaim> claim_further_slot(const Names& names, wire::Slot first, bool has_lane);

}  // namespace weft::fabric
