// Memory calls that no hook hears of: neither ours, nor a registration cache's or a sanitizer's.
//
// This room runs inside the program's allocator, so it must not call that either.
#pragma once

#include <memory_resource>
#include <optional>

#include "pin/span.hpp"

namespace weft::pin {

/// Zeroed, private and writable.
std::optional<Span> map_pages(std::size_t length);
void unmap_pages(Span pages);
bool protect_pages(Span pages, int protection);
bool advise_pages(Span pages, int advice);

/// Moves the pages of one mapping elsewhere, and leaves that mapping in place as if it were fresh.
/// Sets errno on failure: EFAULT if they are not all of one mapping.
std::optional<Span> move_pages_out(Span pages);
/// Replaces whatever is at `address`.
bool move_pages_to(Span pages, std::uintptr_t address);
/// A second mapping of a page. Only a shared one can have that.
std::optional<Span> alias_page(std::uintptr_t page);

/// Whole pages for a pool. Throws std::bad_alloc.
class PageResource final : public std::pmr::memory_resource {
  void* do_allocate(std::size_t size, std::size_t alignment) override;
  void do_deallocate(void* block, std::size_t size, std::size_t alignment) override;
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

}  // namespace weft::pin
