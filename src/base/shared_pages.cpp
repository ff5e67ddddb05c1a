#include "base/shared_pages.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/mapping.hpp"
#include "base/raw_pages.hpp"

namespace weft {
namespace {

constexpr int read_write = PROT_READ | PROT_WRITE;

// Nothing marks a thread's stack but the small guard below it.
bool is_stack(const MappedArea& area, const MappedArea* below) {
  constexpr std::uintptr_t largest_guard = 64 << 10;
  return area.main_stack || (below != nullptr && below->end == area.start &&
                             below->protection == 0 && below->end - below->start <= largest_guard);
}

bool is_movable(const std::vector<MappedArea>& areas, std::uintptr_t start, std::uintptr_t end) {
  const MappedArea* below = nullptr;
  for (const MappedArea& area : areas) {
    if (area.start <= start && start < std::min(area.end, end)) {
      if (area.protection != read_write || area.shared || area.inode != 0 || is_stack(area, below))
        return false;
      start = area.end;
    }
    below = &area;
  }
  return start >= end;
}

// Raw calls: they are no cancellation points, and sanitizers must not see the program's bytes read.
bool transfer(long call, const Descriptor& memfd, std::uintptr_t address, std::size_t length,
              std::uint64_t offset) {
  for (std::size_t done = 0; done < length;) {
    const long count = syscall(call, memfd.number(), address + done, length - done, offset + done);
    if (count <= 0) return false;
    done += count;
  }
  return true;
}

/// Replaces the pages at `address` in one step, or frees `pages`.
bool replace_pages(void* pages, std::size_t length, std::uintptr_t address) {
  if (syscall(SYS_mremap, pages, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, address) != -1)
    return true;
  raw_munmap(pages, length);
  return false;
}

}  // namespace

Result<std::unique_ptr<SharedPages>> SharedPages::move_out(std::uintptr_t start,
                                                           std::size_t length) {
  WEFT_TRY(map, open_memory_map());
  WEFT_TRY(areas, read_memory_map(map));
  if (!is_movable(areas, start, start + length)) return fail(EINVAL);
  WEFT_TRY(memfd, make_sealed_memfd("weft-shared-pages", length));
  auto shared = std::make_unique<SharedPages>(std::move(memfd), std::move(map), start, length);
  if (!transfer(SYS_pwrite64, shared->memfd_, start, length, 0)) return fail_with_errno();
  void* const pages =
      mmap(nullptr, length, read_write, MAP_SHARED | MAP_POPULATE, shared->memfd_.number(), 0);
  if (pages == MAP_FAILED || !replace_pages(pages, length, start)) return fail_with_errno();
  return shared;
}

SharedPages::SharedPages(Descriptor memfd, Descriptor map, std::uintptr_t start, std::size_t length)
    : memfd_(std::move(memfd)), map_(std::move(map)), start_(start), length_(length) {}

SharedPages::~SharedPages() {
  // Peers may keep their mappings for long, but need not keep the memory.
  if (make_copies().put_in_place()) {
    syscall(SYS_fallocate, memfd_.number(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0L,
            length_);
  }
}

PrivateCopies SharedPages::make_copies() const noexcept try {
  PrivateCopies made;
  made.memfd_ = memfd_.number();
  struct stat file {};
  const Result<std::vector<MappedArea>> areas = read_memory_map(map_);
  if (!areas || fstat(memfd_.number(), &file) != 0) return made;
  for (const MappedArea& area : *areas) {
    if (!area.shared || area.inode != file.st_ino || area.device != file.st_dev) continue;
    auto& copy = made.copies_.emplace_back(PrivateCopies::Copy{area, nullptr});
    const std::size_t size = area.end - area.start;
    void* const pages = mmap(nullptr, size, read_write, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) continue;
    // What mremap has added lies beyond the file, and stays zero.
    const std::size_t stored =
        std::min<std::uint64_t>(size, length_ - std::min(length_, area.offset));
    if (transfer(SYS_pread64, memfd_, reinterpret_cast<std::uintptr_t>(pages), stored,
                 area.offset) &&
        mprotect(pages, size, area.protection) == 0) {
      copy.pages = pages;
    } else {
      raw_munmap(pages, size);
    }
  }
  made.complete_ = true;
  return made;
} catch (const std::bad_alloc&) {
  return {};
}

bool PrivateCopies::put_in_place() {
  bool all = complete_;
  for (const auto& [area, pages] : copies_) {
    const std::size_t size = area.end - area.start;
    if (pages != nullptr && replace_pages(pages, size, area.start)) continue;
    // The next best thing is copied page by page, as it is written.
    syscall(SYS_mmap, area.start, size, area.protection, MAP_PRIVATE | MAP_FIXED, memfd_,
            area.offset);
    all = false;
  }
  copies_.clear();
  return all;
}

void PrivateCopies::drop_stale() {
  std::erase_if(copies_, [](const Copy& copy) {
    // Only a shared mapping can be duplicated.
    const long alias = syscall(SYS_mremap, copy.area.start, 0L, page_size(), long{MREMAP_MAYMOVE});
    if (alias != -1) raw_munmap(reinterpret_cast<void*>(alias), page_size());
    const bool stale = alias == -1 && (errno == EINVAL || errno == EFAULT);
    if (stale) discard(copy);
    return stale;
  });
}

void PrivateCopies::discard(const Copy& copy) {
  if (copy.pages != nullptr) raw_munmap(copy.pages, copy.area.end - copy.area.start);
}

PrivateCopies::~PrivateCopies() { std::ranges::for_each(copies_, discard); }

}  // namespace weft
