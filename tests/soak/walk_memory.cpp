#include "walk_memory.hpp"

#include <sys/wait.h>
#include <unistd.h>

namespace suite {
namespace {

std::size_t page_bytes() { return sysconf(_SC_PAGESIZE); }
std::size_t pages_in(std::size_t size) { return (size + page_bytes() - 1) / page_bytes(); }

Buffer fresh_pages(std::size_t size, void* over = nullptr) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (over != nullptr ? MAP_FIXED : 0);
  void* const start = mmap(over, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  EXPECT_NE(start, MAP_FAILED);
  return {static_cast<std::uint8_t*>(start), size};
}

}  // namespace

PageRun PageRun::any_within(std::size_t whole, Dice& dice) {
  const std::size_t count = dice.size_up_to(pages_in(whole));
  return {dice.below(pages_in(whole) - count + 1) * page_bytes(), count * page_bytes()};
}

Replacement Replacement::any_within(std::size_t whole, Dice& dice) {
  const auto way = static_cast<Way>(dice.below(way_count));
  return {way, way == unmap_all ? PageRun{0, whole} : PageRun::any_within(whole, dice),
          static_cast<unsigned>(dice.roll())};
}

WalkMemory::WalkMemory(std::size_t size) : bytes_(fresh_pages(size).fill(0)) {}

WalkMemory::~WalkMemory() { ok(munmap(bytes_.data, bytes_.size)); }

// None of these maps into a hole, which another thread might have taken.
void WalkMemory::replace(const Replacement& replacement) {
  const Buffer part = replacement.pages.of(bytes_);
  if (replacement.way == Replacement::map_over) fresh_pages(part.size, part.data);
  if (replacement.way == Replacement::discard) ok(madvise(part.data, part.size, MADV_DONTNEED));
  if (replacement.way == Replacement::move_onto) {
    EXPECT_EQ(mremap(fresh_pages(part.size).data, part.size, part.size,
                     MREMAP_MAYMOVE | MREMAP_FIXED, part.data),
              part.data);
  }
  if (replacement.way == Replacement::unmap_all) {
    ok(munmap(part.data, part.size));
    bytes_ = fresh_pages(part.size);
  }
  EXPECT_TRUE(replacement.pages.of(bytes_).is_blank());
  replacement.pages.of(bytes_).fill(replacement.pattern);
}

void WalkMemory::protect(PageRun pages, int protection) const {
  ok(mprotect(bytes_.data + pages.offset, pages.size, protection));
}

void WalkMemory::lend_to_child() const {
  const std::uint64_t digest = bytes_.digest();
  const pid_t child = fork();
  if (child == 0) {
    const bool same = bytes_.digest() == digest;
    bytes_.clear();
    _exit(same ? 0 : 1);
  }
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0) << "The child found other bytes";
}

MemoryModel::MemoryModel(std::size_t size)
    : pinned_(size), successor_(size), replaced_(pages_in(size)) {
  pinned().fill(0);
}

std::vector<std::uint8_t> MemoryModel::programs_view() const {
  std::vector<std::uint8_t> view = pinned_;
  for (std::size_t at = 0; at < view.size(); at += page_bytes()) {
    if (replaced_[at / page_bytes()])
      std::copy_n(&successor_[at], std::min(page_bytes(), view.size() - at), &view[at]);
  }
  return view;
}

std::uint64_t MemoryModel::digest() const {
  std::vector<std::uint8_t> view = programs_view();
  return Buffer{view.data(), view.size()}.digest();
}

void MemoryModel::replace(const Replacement& replacement) {
  const PageRun& pages = replacement.pages;
  pages.of({successor_.data(), successor_.size()}).fill(replacement.pattern);
  for (std::size_t page = 0; page < pages_in(pages.size); ++page)
    replaced_[pages.offset / page_bytes() + page] = true;
}

void MemoryModel::register_again() {
  pinned_ = programs_view();
  replaced_.assign(replaced_.size(), false);
}

}  // namespace suite
