#include "pin/own_pages.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <atomic>
#include <new>

#include "base/newer_linux.hpp"
#include "base/raw_pages.hpp"

namespace weft::pin {
namespace {

std::optional<Span> mapped_at(long address, std::size_t length) {
  if (address == -1) return std::nullopt;
  return Span::of(reinterpret_cast<void*>(address), length);
}

/// A hint for our next mapping. Left to itself the kernel would fill the hole that the program has
/// just made, and may be about to map again. Hints go round a stretch far below the libraries,
/// which is short because each part that is used costs page counts.
std::uintptr_t out_of_the_way(std::size_t length) {
  constexpr std::uintptr_t distance = std::uintptr_t{64} << 30;
  constexpr std::uintptr_t stretch = std::uintptr_t{4} << 30;
  static constinit std::atomic<std::uintptr_t> used{0};
  const std::uintptr_t libraries = page_below(reinterpret_cast<std::uintptr_t>(&used));
  if (libraries < 2 * distance || length > distance - stretch) return 0;
  return libraries - distance + used.fetch_add(length, std::memory_order_relaxed) % stretch;
}

}  // namespace

std::optional<Span> map_pages(std::size_t length) {
  return mapped_at(syscall(SYS_mmap, out_of_the_way(length), length, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L),
                   length);
}

void unmap_pages(Span pages) { raw_munmap(pages.data(), pages.length()); }

bool protect_pages(Span pages, int protection) {
  return syscall(SYS_mprotect, pages.start, pages.length(), long{protection}) == 0;
}

bool advise_pages(Span pages, int advice) {
  return raw_madvise(pages.data(), pages.length(), advice);
}

std::optional<Span> move_pages_out(Span pages) {
  std::uintptr_t hint = out_of_the_way(pages.length());
  // The kernel refuses even a hint that overlaps the pages.
  if (pages.overlaps(pages.moved_to(hint))) hint = pages.end;
  return mapped_at(syscall(SYS_mremap, pages.start, pages.length(), pages.length(),
                           long{MREMAP_MAYMOVE | MREMAP_DONTUNMAP}, hint),
                   pages.length());
}

bool move_pages_to(Span pages, std::uintptr_t address) {
  return syscall(SYS_mremap, pages.start, pages.length(), pages.length(),
                 long{MREMAP_MAYMOVE | MREMAP_FIXED}, address) != -1;
}

std::optional<Span> alias_page(std::uintptr_t page) {
  const long size = getpagesize();
  return mapped_at(syscall(SYS_mremap, page, 0L, size, long{MREMAP_MAYMOVE}, 0L), size);
}

void* PageResource::do_allocate(std::size_t size, std::size_t alignment) {
  // A pool asks for the alignment of its blocks, and those above a page are not pooled.
  const std::optional<Span> pages =
      alignment <= page_above(1) ? map_pages(page_above(size)) : std::nullopt;
  if (!pages) throw std::bad_alloc();
  return pages->data();
}

void PageResource::do_deallocate(void* block, std::size_t size, std::size_t /*alignment*/) {
  unmap_pages(pages_of(Span::of(block, size)));
}

}  // namespace weft::pin
