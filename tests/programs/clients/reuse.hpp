// Sends from and into buffers whose pages are new, but whose addresses are not. A registration
// cache that has missed the change uses the old pages, and so the wrong bytes arrive.
#pragma once

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace reuse {

constexpr std::size_t size = 1 << 20;

inline void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "%s failed\n", what);
  std::exit(1);
}

inline char* map_pages(char* at = nullptr) {
  void* const pages = mmap(at, size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | (at != nullptr ? MAP_FIXED : 0), -1, 0);
  require(pages != MAP_FAILED, "mmap");
  return static_cast<char*>(pages);
}

inline char* allocate() { return static_cast<char*>(std::malloc(size)); }

struct Way {
  const char* name;
  char* (*make)();
  /// Gives a buffer with new pages, most likely at the same address.
  char* (*renew)(char* buffer);
};

constexpr Way ways[] = {
    {"munmap", [] { return map_pages(); },
     [](char* buffer) {
       require(munmap(buffer, size) == 0, "munmap");
       return map_pages();
     }},
    {"free", allocate,
     [](char* buffer) {
       std::free(buffer);
       return allocate();
     }},
    {"madvise", [] { return map_pages(); },
     [](char* buffer) {
       require(madvise(buffer, size, MADV_DONTNEED) == 0, "madvise");
       return buffer;
     }},
};

/// `transfer(from, to)` moves `size` bytes and waits for them. Prints a line for each way.
template <class Transfer>
void try_each_way(Transfer transfer) {
  mallopt(M_MMAP_THRESHOLD, size / 2);
  char letter = 0;
  for (const Way& way : ways) {
    char* from = way.make();
    char* to = way.make();
    int wrong = 0;
    int reused = 0;
    for (int round = 0; round < 6; ++round) {
      // The second finds its regions in the cache.
      for (int use = 0; use < 2; ++use) {
        std::fill_n(from, size, ++letter);
        transfer(from, to);
        wrong += std::count(to, to + size, letter) != size ? 1 : 0;
      }
      char*& renewed = round % 2 == 0 ? from : to;
      const char* const before = renewed;
      renewed = way.renew(renewed);
      reused += renewed == before ? 1 : 0;
    }
    std::printf("%s: %d wrong, %d addresses reused\n", way.name, wrong, reused);
  }
}

}  // namespace reuse
