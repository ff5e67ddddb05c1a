// A region keeps its pages when the allocator gives them back to the kernel.

#include <malloc.h>

#include <thread>

#include "pinning.hpp"

namespace suite::pinning {
namespace {

Buffer allocate(std::size_t size) { return view_of(std::malloc(size), size); }
Buffer reallocate(const Buffer& block, std::size_t size) {
  return view_of(std::realloc(block.data, size), size);
}

/// Blocks of `large` bytes have mappings of their own, under a sanitizer too.
struct PinnedBlock : Pinned {
  static constexpr std::size_t large = mib;

  PinnedBlock() { mallopt(M_MMAP_THRESHOLD, large / 4); }
};

SCENARIO(PinnedBlock, AfterFree) {
  for (const std::size_t offset : {0UL, large - room}) {
    const Buffer block = allocate(large);
    const Buffer region = pin(block.slice(offset, room));
    std::free(block.data);
    const Buffer next = allocate(large).fill(successor);
    expect_kept(region);
    alice.destroy(region.mr);
    EXPECT_TRUE(next.holds(successor));
    std::free(next.data);
  }
}

SCENARIO(PinnedBlock, AfterRealloc) {
  for (const std::size_t size : {large / 2, 4 * large}) {
    const Buffer block = allocate(large).fill(original);
    const Buffer region = pin(block.after(large - room));
    const Buffer resized = reallocate(block, size);
    EXPECT_TRUE(resized.first(large / 2).holds(original));
    EXPECT_TRUE(size < large || resized.slice(large - room, room).holds(original));
    const Buffer next = allocate(large / 3).fill(successor);
    expect_kept(region);
    std::free(resized.data);
    expect_kept(region);
    EXPECT_TRUE(next.holds(successor));
    std::free(next.data);
  }
}

/// Blocks come from the top of one of the C library's heaps, which is trimmed when they go.
struct PinnedHeap : Pinned {
  static constexpr std::size_t large = 4 * mib;

  PinnedHeap() {
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, room);
  }

  static bool is_resident(const Buffer& bytes) {
    unsigned char state = 0;
    return mincore(bytes.at(bytes.address() & -getpagesize()).data, 1, &state) == 0 &&
           (state & 1) != 0;
  }

  void expect_trimming_to_wait(const std::function<void(const Buffer&)>& give_up) {
    const Buffer block = allocate(large);
    const Buffer above = allocate(large);
    const Buffer region = pin(block.slice(large / 2, room));
    give_up(block);
    std::free(above.data);
    malloc_trim(0);
    expect_kept(region);
    alice.destroy(region.mr);
    malloc_trim(0);
    EXPECT_FALSE(is_resident(region));
  }

  void expect_trimming_to_wait() {
    expect_trimming_to_wait([](const Buffer& block) { std::free(block.data); });
    expect_trimming_to_wait([](const Buffer& block) { std::free(reallocate(block, 100).data); });
    expect_trimming_to_wait(
        [](const Buffer& block) { std::free(reallocate(block, 3 * large).data); });
  }
};

SCENARIO(PinnedHeap, TheMainOne) { expect_trimming_to_wait(); }

SCENARIO(PinnedHeap, AThreadsOwn) {
  std::thread([this] { expect_trimming_to_wait(); }).join();
}

SCENARIO(PinnedHeap, ABlockStaysWhereReallocFails) {
  const Buffer block = allocate(large);
  const Buffer region = pin(block.first(room));
  expect_null(std::realloc(block.data, PTRDIFF_MAX), ENOMEM);
  bob_writes(region, 2);
  EXPECT_TRUE(region.holds(2));
}

SCENARIO(PinnedHeap, AfterTheBreakIsLowered) {
  // Nobody else may move the break meanwhile, so malloc gets a store to draw on.
  mallopt(M_TRIM_THRESHOLD, 2 * large);
  std::free(allocate(large).data);
  for (const bool by_sbrk : {true, false}) {
    sbrk(static_cast<std::intptr_t>(-reinterpret_cast<std::uintptr_t>(sbrk(0)) % page));
    const Buffer region = pin(view_of(sbrk(room), room));
    ok(by_sbrk ? sbrk(-static_cast<std::intptr_t>(room)) == MAP_FAILED : brk(region.data));
    EXPECT_FALSE(is_mapped(region));
    const Buffer next = view_of(sbrk(room), room).fill(successor);
    expect_kept(region);
    EXPECT_TRUE(next.data == region.data && next.holds(successor));
  }
}

}  // namespace
}  // namespace suite::pinning
