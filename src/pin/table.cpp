#include "pin/table.hpp"

#include <bit>

#include "pin/page_counts.hpp"
#include "pin/pin.hpp"

namespace weft::pin {
namespace {

constinit Table* only_table = nullptr;

bool allows(int protection, const Extent& extent) {
  return (protection & extent.pin->protection()) == extent.pin->protection();
}

}  // namespace

Table& table() {
  // Not from the heap, where a leak checker would miss it once a forked child has let go of it.
  if (only_table == nullptr) only_table = new (PageResource().allocate(sizeof(Table))) Table;
  return *only_table;
}

void start_afresh() {
  only_table = nullptr;
  page_counts.abandon();
}

Table::Shelf& Table::shelf_for(Span place) { return shelves_[std::bit_width(place.length())]; }

template <class Visit>
void Table::for_each_over(Span pages, Visit visit) {
  for (std::size_t width = 0; width < shelf_count; ++width) {
    const Shelf& shelf = shelves_[width];
    const std::uintptr_t lowest = pages.start - std::min(pages.start, std::uintptr_t{1} << width);
    for (auto entry = shelf.lower_bound({lowest, nullptr});
         entry != shelf.end() && entry->first < pages.end; ++entry) {
      if (entry->second->place.overlaps(pages)) visit(*entry->second);
    }
  }
}

template <class Visit>
void Table::for_each_within(Span pages, Visit visit) try {
  std::pmr::vector<Extent*> found(&pool_);
  for_each_over(pages, [&](Extent& extent) { found.push_back(&extent); });
  for (Extent* extent : found) {
    Pin& pin = *extent->pin;
    if (extent->place.start < pages.start) extent = &pin.split(*extent, pages.start);
    if (extent->place.end > pages.end) pin.split(*extent, pages.end);
    visit(*extent);
  }
} catch (const std::bad_alloc&) {
  for_each_over(pages, [](Extent& extent) { extent.pin->lose(); });
}

void Table::disturb(Span pages) {
  for_each_over(pages, [](Extent& extent) { extent.pin->begin_mediating(); });
}

void Table::calm(Span pages) {
  for_each_over(pages, [](Extent& extent) { extent.pin->end_mediating_if_usual(); });
}

void Table::relocate(Span pages, std::uintptr_t address, int deeper) {
  for_each_within(pages, [&](Extent& extent) {
    const Span place = extent.place.moved_to(address + (extent.place.start - pages.start));
    page_counts.add(place);
    page_counts.remove(extent.place);
    Shelf& shelf = shelf_for(place);
    auto entry = shelf.extract({extent.place.start, &extent});
    entry.value().first = place.start;
    shelf.insert(std::move(entry));
    extent.pin->change(extent, [&](Extent& moved) {
      moved.place = place;
      moved.depth += deeper;
    });
  });
}

void Table::lose(Span pages) {
  for_each_within(pages, [&](Extent& extent) {
    extent.depth = 0;
    remove(extent);
    extent.pin->change(extent, [](Extent& gone) { gone.lost = true; });
  });
}

void Table::shield(Span pages, int protection) {
  for_each_over(pages, [&](Extent& extent) {
    if (!allows(protection, extent)) extent.pin->begin_mediating();
  });
  for_each_within(pages, [&](Extent& extent) {
    if (!allows(protection, extent))
      extent.pin->change(extent, [](Extent& part) { part.shielded = true; });
  });
}

void Table::unshield(Span pages, int protection) {
  for_each_within(pages, [&](Extent& extent) {
    if (allows(protection, extent))
      extent.pin->change(extent, [](Extent& part) { part.shielded = false; });
  });
  calm(pages);
}

void Table::add(Extent& extent) {
  Shelf& shelf = shelf_for(extent.place);
  const auto entry = shelf.emplace(extent.place.start, &extent).first;
  try {
    page_counts.add(extent.place);
  } catch (const std::bad_alloc&) {
    shelf.erase(entry);
    throw;
  }
}

void Table::remove(Extent& extent) {
  if (extent.lost) return;
  shelf_for(extent.place).erase({extent.place.start, &extent});
  page_counts.remove(extent.place);
  for (Span rest = extent.place; extent.depth != 0 && !rest.empty();) {
    const Span unused = page_counts.first_run(rest, false);
    if (!unused.empty()) unmap_pages(unused);
    rest.start = unused.end;
  }
}

void Table::divide(Extent& extent, Extent& upper) {
  shelf_for(upper.place).emplace(upper.place.start, &upper);
  auto entry = shelf_for(extent.place).extract({extent.place.start, &extent});
  extent.place.end = upper.place.start;
  shelf_for(extent.place).insert(std::move(entry));
}

}  // namespace weft::pin
