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

struct FurtherSlot {
  SlotClaim slot;
  Descriptor lane;
};
/// For more QP numbers.
Result<FurtherSlot> claim_further_slot(const Names& names, bool with_lane);

}  // namespace weft::fabric
