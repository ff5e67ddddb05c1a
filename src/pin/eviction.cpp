#include "pin/eviction.hpp"

#include <sys/mman.h>

#include <cerrno>

#include "pin/forced_copy.hpp"
#include "pin/page_counts.hpp"

namespace weft::pin {
namespace {

bool is_shared(std::uintptr_t page) {
  const std::optional<Span> alias = alias_page(page);
  if (alias) unmap_pages(*alias);
  return alias.has_value();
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
  piece.copied = !aside && (way == Way::copy || errno != EFAULT);
  if (piece.copied) aside = copy_pages_out(run);
  const bool mixed = !aside && errno == EFAULT;
  if (aside = clear_of_the_call(aside); aside) return table_.relocate(run, aside->start, 1);

  pieces_.pop_back();
  const std::uintptr_t middle = page_below(run.start + run.length() / 2);
  if (!mixed || middle == run.start) return table_.lose(run);
  set_aside({run.start, middle}, way);
  set_aside({middle, run.end}, way);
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

void Eviction::return_to_original(const Extent& extent) {
  table_.relocate(extent.place, extent.address, -1);
  table_.calm(extent.place.moved_to(extent.address));
}

void Eviction::give_back(const Piece& piece, const Extent& extent) {
  if (!piece.copied && !move_pages_to(extent.place, extent.address)) return;
  return_to_original(extent);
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
    return_to_original(extent);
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
