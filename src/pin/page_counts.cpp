#include "pin/page_counts.hpp"

#include <new>

#include "pin/own_pages.hpp"

namespace weft::pin {
namespace {

/// The end of the aligned block that `address` lies in, but no further than `limit`.
std::uintptr_t next_boundary(std::uintptr_t address, std::uintptr_t size, std::uintptr_t limit) {
  return address + std::min(size - address % size, limit - address);
}

template <class Table>
Table& make_sure_of(std::atomic<Table*>& table) {
  if (table.load() == nullptr) {
    const std::optional<Span> zeros = map_pages(page_above(sizeof(Table)));
    if (!zeros) throw std::bad_alloc();
    table.store(static_cast<Table*>(zeros->data()));
  }
  return *table.load();
}

}  // namespace

constinit PageCounts page_counts;

std::uintptr_t PageCounts::find(Span span, bool held) const {
  constexpr auto relaxed = std::memory_order_relaxed;
  for (std::uintptr_t at = span.start; at < span.end;) {
    const Branch* const branch = entry(root_, at, branch_bytes).load(relaxed);
    const Leaf* const leaf =
        branch != nullptr ? entry(*branch, at, leaf_bytes).load(relaxed) : nullptr;
    const std::uintptr_t stop =
        next_boundary(at, branch != nullptr ? leaf_bytes : branch_bytes, span.end);
    if (leaf == nullptr || leaf->total.load(relaxed) == 0) {
      if (!held) return at;
      at = stop;
    }
    for (; at < stop; at = next_boundary(at, page_bytes, stop)) {
      if ((entry(leaf->counts, at, page_bytes).load(relaxed) != 0) == held) return at;
    }
  }
  return span.end;
}

void PageCounts::add(Span pages) {
  for (std::uintptr_t at = pages.start; at < pages.end;
       at = next_boundary(at, leaf_bytes, pages.end)) {
    make_sure_of(entry(make_sure_of(entry(root_, at, branch_bytes)), at, leaf_bytes));
  }
  change(pages, 1);
}

void PageCounts::change(Span pages, int step) {
  constexpr auto relaxed = std::memory_order_relaxed;
  for (std::uintptr_t at = pages.start; at < pages.end; at += page_bytes) {
    Leaf& leaf =
        *entry(*entry(root_, at, branch_bytes).load(relaxed), at, leaf_bytes).load(relaxed);
    std::atomic<std::uint32_t>& count = entry(leaf.counts, at, page_bytes);
    count.store(count.load(relaxed) + step, relaxed);
    leaf.total.store(leaf.total.load(relaxed) + step, relaxed);
  }
}

void PageCounts::abandon() {
  for (std::atomic<Branch*>& branch : root_) {
    if (branch.load() != nullptr) branch.store(nullptr);
  }
}

}  // namespace weft::pin
