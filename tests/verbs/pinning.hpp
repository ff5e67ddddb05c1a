// What the cases about pinning share. Alice owns the memory, and Bob uses its key.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "harness/pair.hpp"

namespace suite::pinning {

constexpr int read_write = PROT_READ | PROT_WRITE;
constexpr int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
/// The patterns of the registered pages, and of whatever takes their place.
constexpr unsigned original = 11;
constexpr unsigned successor = 12;

inline Buffer view_of(void* start, std::size_t size) {
  EXPECT_TRUE(start != nullptr && start != MAP_FAILED) << std::strerror(errno);
  return {static_cast<std::uint8_t*>(start), size};
}

inline Buffer map_at(const Buffer& place, int flags, int file = -1) {
  return view_of(mmap(place.data, place.size, read_write, flags, file, 0), place.size);
}
/// Maps new pages where there must be none.
inline Buffer refill(const Buffer& hole) {
  return map_at(hole, anonymous | MAP_FIXED_NOREPLACE).fill(successor);
}
inline Buffer map_over(const Buffer& place) {
  return map_at(place, anonymous | MAP_FIXED).fill(successor);
}
inline Buffer make_shared(const Buffer& place) {
  return map_at(place, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED);
}
inline void unmap(const Buffer& pages) { ok(munmap(pages.data, pages.size)); }
inline void protect(const Buffer& pages, int protection) {
  ok(mprotect(pages.data, pages.size, protection));
}
inline bool is_mapped(const Buffer& pages) { return msync(pages.data, pages.size, MS_ASYNC) == 0; }

struct Pinned : RcPair {
  const std::size_t page = sysconf(_SC_PAGESIZE);
  const Buffer range = map_fixed_range();
  const Buffer memory = range.first(room);

  /// Registers the pages, fills them with `original`, and lets Bob earn any short cut to them.
  Buffer pin(const Buffer& pages, unsigned access = full_access) {
    const Buffer region = alice.enroll(pages.fill(original), access);
    warm(region);
    return region;
  }

  void warm(const Buffer& region) {
    bob([region, own = target.first(8)](Node& self) {
      for (int i = 0; i < 20; ++i) self.perform(write_of(own.fill(original), region));
    });
  }

  void bob_writes(const Buffer& part, unsigned seed, ibv_wc_status status = IBV_WC_SUCCESS) {
    bob([=, own = target.first(part.size)](Node& self) {
      self.perform(write_of(own.fill(seed), part), status);
    });
  }

  bool bob_reads(const Buffer& part, unsigned seed, std::size_t from = 0) {
    return bob([=, own = target.first(part.size)](Node& self) {
      own.clear();
      self.perform(read_of(own, part));
      return own.holds(seed, from);
    });
  }

  /// The keys must reach pages that hold `original`, in every way. They hold it again afterwards.
  void expect_kept(const Buffer& region, Where where = {}) {
    const testing::ScopedTrace trace(where.file, where.line, "from here");
    EXPECT_TRUE(bob_reads(region, original));
    expect_atomics_to_work(region.after(region.size - 8));
    for (const std::size_t size : {8UL, 1001UL, region.size}) {
      const Buffer part = region.after(region.size - size);
      expect_remote_use_to_work(part);
      expect_local_use_to_work(part);
    }
    bob_writes(region, original);
  }

  void expect_atomics_to_work(const Buffer& word) {
    bob([word, own = target.first(8)](Node& self) {
      own.set_word(40);
      self.perform(write_of(own, word));
      self.perform(fetch_add(own, word, 2));
      EXPECT_EQ(own.word(), 40U);
      self.perform(compare_swap(own, word, 42, 7));
      EXPECT_EQ(own.word(), 42U);
      self.perform(read_of(own, word));
      EXPECT_EQ(own.word(), 7U);
    });
  }

  void expect_remote_use_to_work(const Buffer& part) {
    bob_writes(part, 21);
    EXPECT_TRUE(bob_reads(part, 21)) << part.size;
  }

  void expect_local_use_to_work(const Buffer& part) {
    const Buffer bobs = target.first(part.size);
    alice.receive(part);
    bob_sends(part.size, 22);
    EXPECT_TRUE(bob_reads(part, 22)) << part.size;

    bob.fill(bobs, 23);
    alice.perform(read_of(part, bobs));
    bob.fill(bobs, 24);
    alice.perform(write_of(part, bobs));
    EXPECT_TRUE(bob.holds(bobs, 23)) << part.size;

    bob.receive(bob.fill(bobs, 25));
    alice.perform(send_of(part));
    bob.received();
    EXPECT_TRUE(bob.holds(bobs, 23)) << part.size;
  }

  /// Into the receive that Alice has posted.
  void bob_sends(std::size_t size, unsigned seed) {
    bob([seed, own = target.first(size)](Node& self) { self.perform(send_of(own.fill(seed))); });
    alice.received();
  }
};

}  // namespace suite::pinning
