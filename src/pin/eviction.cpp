#include "pin/eviction.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <functional>

#include "pin/forced_copy.hpp"
#include "pin/page_counts.hpp"

namespace weft::pin {
namespace {

bool is_shared(std::uintptr_t page) {
  const std::optional<Span> alias = alias_page(page);
  if (alias) unmap_pages(*alias);
  return alias.has_value();
}

/// Stores only the bytes that differ from `before`, since other threads may be storing beside them.
[[nodiscard]] bool carry_changes(Span copy, const std::byte* before, std::uintptr_t address) {
  const auto* const first = static_cast<const std::byte*>(copy.data());
  const std::byte* const last = first + copy.length();
  for (const std::byte* from = first; from != last;) {
    from = std::mismatch(from, last, before + (from - first)).first;
    const std::byte* const to =
        std::mismatch(from, last, before + (from - first), std::not_equal_to{}).first;
    std::byte* const original = reinterpret_cast<std::byte*>(address) + (from - first);
    if (from != to && !file_memory->write(original, from, to - from) &&
        !write_by_force(original, from, to - from))
      return false;
    from = to;
  }
  return true;
}

}  // namespace

Eviction::Eviction(Table& table, Span pages, Way way) noexcept
    : table_(table), pages_(pages), pieces_(&table.memory()) {
  table_.disturb(pages);
  for (Span rest = pages; !rest.empty();) {
    const Span run = page_counts.first_run(rest, true);
    try {
      if (!run.empty()) set_aside(run, way);
    } catch (const std::bad_alloc&) {
      table_.lose(run);
    }
    rest.start = run.end;
  }
}

// The kernel moves one mapping at a time, so a run is halved until each part lies in one.
void Eviction::set_aside(Span run, Way way) {
  Piece& piece = pieces_.emplace_back(table_, run);
  std::optional<Span> aside = way == Way::move ? move_pages_out(run) : std::nullopt;
  // Huge pages cannot move this way, nor can any but anonymous ones before Linux 5.13.
  piece.copied = !aside && (way != Way::move || errno != EFAULT);
  if (piece.copied) aside = copy_aside(piece, run, way);
  const bool mixed = !aside && errno == EFAULT;
  if (aside = clear_of_the_call(aside); aside) return table_.relocate(run, aside->start, 1);

  pieces_.pop_back();
  const std::uintptr_t middle = page_below(run.start + run.length() / 2);
  if (!mixed || middle == run.start) return table_.lose(run);
  set_aside({run.start, middle}, way);
  set_aside({middle, run.end}, way);
}

std::optional<Span> Eviction::copy_aside(Piece& piece, Span run, Way way) const {
  const std::optional<Span> copy = copy_pages_out(run);
  if (!copy || way == Way::copy_for_good) return copy;
  piece.as_copied = clear_of_the_call(copy_pages_out(*copy));
  if (piece.as_copied) return copy;
  unmap_pages(*copy);
  return std::nullopt;
}

// A new mapping can land in a hole of the very range that the call is about.
std::optional<Span> Eviction::clear_of_the_call(std::optional<Span> pages) const {
  while (pages && pages->overlaps(pages_)) pages = move_pages_out(*pages);
  return pages;
}

template <class Visit>
void Eviction::for_each_aside(Visit visit) {
  for (const Piece& piece : pieces_) {
    for (const auto& [address, extent] : piece.hold.extents()) {
      if (extent.depth != 0 && !extent.lost) visit(piece, Extent{extent});
    }
  }
}

void Eviction::return_to_original(const Piece& piece, const Extent& extent) {
  if (piece.as_copied) {
    const auto* const before = static_cast<const std::byte*>(piece.as_copied->data());
    const std::uintptr_t start = piece.hold.extents().begin()->first;
    // Accesses must fail from now on, since a write that was acknowledged is not there.
    if (!carry_changes(extent.place, before + (extent.address - start), extent.address))
      return table_.lose(extent.place);
  }
  table_.relocate(extent.place, extent.address, -1);
  table_.calm(extent.place.moved_to(extent.address));
}

void Eviction::give_back(const Piece& piece, const Extent& extent) {
  if (!piece.copied && !move_pages_to(extent.place, extent.address)) return;
  return_to_original(piece, extent);
  if (piece.copied) unmap_pages(extent.place);
}

void Eviction::undo() {
  for_each_aside([this](const Piece& piece, const Extent& extent) { give_back(piece, extent); });
}

void Eviction::undo_where_private() {
  for_each_aside([this](const Piece& piece, const Extent& extent) {
    // A copy is always private, and has left the program's pages alone.
    if (!piece.copied && !is_shared(extent.place.start)) give_back(piece, extent);
  });
}

void Eviction::undo_where_shared() {
  for_each_aside([this](const Piece& piece, const Extent& extent) {
    // Only private anonymous pages take this advice, and asking to alias those is logged.
    if ((!piece.copied && advise_pages(extent.place, MADV_WIPEONFORK)) ||
        !is_shared(extent.address))
      return;
    return_to_original(piece, extent);
    unmap_pages(extent.place);
  });
}

void Eviction::finish() {
  for_each_aside([this](const Piece& /*piece*/, const Extent& extent) {
    constexpr int read_write = PROT_READ | PROT_WRITE;
    advise_pages(extent.place, MADV_DONTFORK);
    if (protect_pages(extent.place, read_write)) table_.unshield(extent.place, read_write);
  });
}

}  // namespace weft::pin
