#include "fabric/place.hpp"

#include "base/random.hpp"
#include "base/unix_socket.hpp"
#include "fabric/lanes.hpp"

namespace weft::fabric {
namespace {

constexpr std::uint32_t usable_slots = last_slot - first_slot + 1;

/// Offers `claim` each slot in turn, until one is not in use.
template <class Claim>
auto claim_any(Claim claim) -> decltype(claim(wire::Slot{})) {
  const std::uint32_t start = Random().next() % usable_slots;
  for (std::uint32_t step = 0; step < usable_slots; ++step) {
    auto claimed = claim(wire::Slot{first_slot + (start + step) % usable_slots});
    if (claimed || claimed.error().value != EADDRINUSE) return claimed;
  }
  return fail(EADDRINUSE);
}

}  // namespace

Result<Place> claim_place(const Names& names, bool wants_lane) {
  Result<FurtherSlot> claimed = claim_further_slot(names, wants_lane);
  if (!claimed && claimed.error().value == EADDRINUSE && wants_lane)
    claimed = claim_further_slot(names, false);
  WEFT_CHECK(claimed);
  WEFT_TRY(prober, Prober::create());
  return Place{std::move(claimed->slot), std::move(claimed->lane), std::move(prober)};
}

Result<FurtherSlot> claim_further_slot(const Names& names, bool with_lane) {
  return claim_any([&](wire::Slot slot) -> Result<FurtherSlot> {
    WEFT_TRY(lane, with_lane ? unix_socket::claim(SOCK_DGRAM, lane_name(slot)) : Descriptor{});
    WEFT_TRY(claimed, claim_slot(names, slot));
    return FurtherSlot{std::move(claimed), std::move(lane)};
  });
}

}  // namespace weft::fabric
