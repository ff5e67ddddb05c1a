// Which pins hold the pages at an address. All of it needs the adapter's lock.
#pragma once

#include <array>
#include <set>
#include <vector>

#include "base/pinned.hpp"
#include "pin/own_pages.hpp"

namespace weft::pin {

class Pin;

/// Pages of one pin that have shared a fate.
struct Extent {
  Pin* pin;
  std::uintptr_t address;  // where they were registered
  Span place;              // where they are
  /// How often they have been set aside. Unless that is 0, the mapping is ours.
  int depth = 0;
  bool shielded = false;  // their protection stops a plain copy
  bool lost = false;      // they could not be kept, and have no place

  /// Whether the program still has these pages where it registered them.
  bool is_in_place() const { return place.start == address && depth == 0 && !lost; }
  bool is_usual() const { return is_in_place() && !shielded; }
};

/// Spans are whole pages. Only add() and divide() throw: elsewhere a lack of memory loses the pins.
class Table : weft::Pinned {
 public:
  std::pmr::memory_resource& memory() { return pool_; }

  /// Call this before the pages change, and calm() with wherever they are afterwards.
  void disturb(Span pages);
  void calm(Span pages);

  /// The pages have moved. `deeper` is 1 if that set them aside, and -1 if it brought them back.
  void relocate(Span pages, std::uintptr_t address, int deeper);
  void lose(Span pages);
  /// The pages are about to get `protection`.
  void shield(Span pages, int protection);
  /// They have it now.
  void unshield(Span pages, int protection);

  // For pins.
  void add(Extent& extent);
  /// Unmaps what was set aside and is now held by nobody.
  void remove(Extent& extent);
  /// `upper` is a new copy of the upper part of `extent`, which is to end there.
  void divide(Extent& extent, Extent& upper);

 private:
  using Shelf = std::pmr::set<std::pair<std::uintptr_t, Extent*>>;
  static constexpr std::size_t shelf_count = 64;

  Shelf& shelf_for(Span place);
  /// `visit` must not change the shelves.
  template <class Visit>
  void for_each_over(Span pages, Visit visit);
  /// Cuts the extents at both ends of `pages`, and visits the parts within.
  template <class Visit>
  void for_each_within(Span pages, Visit visit);

  PageResource pages_;
  std::pmr::unsynchronized_pool_resource pool_{{.largest_required_pool_block = 1024}, &pages_};
  /// By the width in bits of an extent's length, which bounds how far back a search must start.
  std::pmr::vector<Shelf> shelves_{shelf_count, &pool_};
};

/// The process's own, which is never destroyed: an eviction can outlast the device. Throws
/// std::bad_alloc the first time.
Table& table();

/// For a forked child, which has no pins.
void start_afresh();

}  // namespace weft::pin
