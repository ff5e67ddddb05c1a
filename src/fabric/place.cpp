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

Result<Place> claim_place_at(const Names& names, wire::Slot slot, bool with_lane) {
  Descriptor lane;
  if (with_lane) {
    if (lane_of(slot) == common_lane) return fail(EADDRINUSE);
    WEFT_TRY(claimed, unix_socket::claim(SOCK_DGRAM, lane_name(lane_of(slot))));
    lane = std::move(claimed);
  }
  WEFT_TRY(claimed, claim_slot(names, slot));
  WEFT_TRY(prober, Prober::create());
  return Place{std::move(claimed), std::move(lane), std::move(prober)};
}

}  // namespace

Result<Place> claim_place(const Names& names, bool wants_lane) {
  Result<Place> place =
      claim_any([&](wire::Slot slot) { return claim_place_at(names, slot, wants_lane); });
  if (place || place.error().value != EADDRINUSE || !wants_lane) return place;
  return claim_place(names, false);
}

Result<SlotClaim> claim_further_slot(const Names& names, wire::Slot first, bool has_lane) {
  return claim_any([&](wire::Slot slot) -> Result<SlotClaim> {
    if (has_lane && lane_of(slot) != lane_of(first)) return fail(EADDRINUSE);
    return claim_slot(names, slot);
  });
}

}  // namespace weft::fabric
