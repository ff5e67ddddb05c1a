#include "pin/pin.hpp"

#include <utility>

#include "pin/forced_copy.hpp"

namespace weft::pin {

Pin::Pin(Table& table, Span pages, int protection, const Backing* usual)
    : Backing(Reach::nobody),
      table_(table),
      usual_(usual),
      protection_(protection),
      extents_(&table.memory()) {
  table_.add(extents_[pages.start] = {this, pages.start, pages});
}

Pin::~Pin() {
  for (auto& [address, extent] : extents_) table_.remove(extent);
}

Extent& Pin::split(Extent& extent, std::uintptr_t place) {
  Extent upper = extent;
  upper.address += place - extent.place.start;
  upper.place.start = place;
  const auto added = extents_.emplace(upper.address, upper).first;
  try {
    table_.divide(extent, added->second);
  } catch (const std::bad_alloc&) {
    extents_.erase(added);
    throw;
  }
  unusual_ += upper.is_usual() ? 0 : 1;
  return added->second;
}

void Pin::set_mediating(bool mediates) {
  if (std::exchange(mediates_, mediates) != mediates && owner_ != nullptr)
    owner_->on_backing_changed(backing());
}

template <class Copy>
bool Pin::for_each_part(const std::byte* address, std::size_t length, Copy copy) const {
  const Span whole = Span::of(address, length);
  for (std::uintptr_t at = whole.start; at < whole.end;) {
    const Extent& extent = std::prev(extents_.upper_bound(at))->second;
    const Span part = Span{at, whole.end}.within(extent.place.moved_to(extent.address));
    if (!extent.is_in_place()) owner_->on_stale_use(part);
    auto* const place = static_cast<std::byte*>(extent.place.data()) + (at - extent.address);
    if (lost_ || extent.lost || !copy(extent, place, at - whole.start, part.length())) return false;
    at = part.end;
  }
  return true;
}

bool Pin::read(std::byte* to, const std::byte* address, std::size_t length) const {
  return for_each_part(
      address, length,
      [&](const Extent& extent, std::byte* place, std::size_t offset, std::uint32_t count) {
        return extent.shielded ? read_by_force(to + offset, place, count)
                               : drain(to + offset, {place, count, 0, usual_});
      });
}

bool Pin::write(std::byte* address, const std::byte* from, std::size_t length) const {
  return for_each_part(
      address, length,
      [&](const Extent& extent, std::byte* place, std::size_t offset, std::uint32_t count) {
        return extent.shielded ? write_by_force(place, from + offset, count)
                               : fill({place, count, 0, usual_}, from + offset);
      });
}

std::byte* Pin::locate_word(std::byte* address) const {
  std::byte* found = nullptr;
  for_each_part(address, word_size,
                [&](const Extent& extent, std::byte* place, std::size_t, std::size_t) {
                  if (!extent.shielded)
                    found = usual_ != nullptr ? usual_->locate_word(place) : place;
                  return true;
                });
  return found;
}

}  // namespace weft::pin
