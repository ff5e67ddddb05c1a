// How many pins hold each page of the address space.
#pragma once

#include <array>
#include <atomic>

#include "pin/span.hpp"

namespace weft::pin {

/// Every `free` and `munmap` of the program asks here, so reading takes no lock, and the tables are
/// never freed. Changes need the adapter's lock.
class PageCounts {
 public:
  bool any(Span span) const { return !span.empty() && find(span, true) != span.end; }
  /// The first stretch of `pages` that is held, or that is not. It is empty if there is none.
  Span first_run(Span pages, bool held) const {
    const std::uintptr_t start = find(pages, held);
    return {start, find({start, pages.end}, !held)};
  }

  /// Throws std::bad_alloc, and has then changed no count.
  void add(Span pages);
  void remove(Span pages) { change(pages, -1); }
  /// For a forked child, which has no pins.
  void abandon();

 private:
  // Together these cover 48 bits. Higher addresses share the counts of lower ones.
  static constexpr int page_bits = 12;
  static constexpr int leaf_bits = 13;
  static constexpr int branch_bits = 12;
  static constexpr int root_bits = 11;
  static constexpr std::uintptr_t page_bytes = std::uintptr_t{1} << page_bits;
  static constexpr std::uintptr_t leaf_bytes = page_bytes << leaf_bits;
  static constexpr std::uintptr_t branch_bytes = leaf_bytes << branch_bits;

  struct Leaf {
    std::atomic<std::uint64_t> total;
    std::array<std::atomic<std::uint32_t>, 1 << leaf_bits> counts;
  };
  using Branch = std::array<std::atomic<Leaf*>, 1 << branch_bits>;

  template <class Table>
  static auto& entry(Table& table, std::uintptr_t address, std::uintptr_t bytes_each) {
    return table[address / bytes_each % table.size()];
  }
  /// The first address whose page is held, or is not; otherwise the end.
  std::uintptr_t find(Span span, bool held) const;
  void change(Span pages, int step);

  std::array<std::atomic<Branch*>, 1 << root_bits> root_{};
};

/// The process's own.
extern constinit PageCounts page_counts;

}  // namespace weft::pin
