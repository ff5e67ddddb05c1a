#include "debug/marks.hpp"

// valgrind's interface is a header, and nothing else here needs that package.
#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define VALGRIND_MAKE_MEM_NOACCESS(start, size) 0
#define VALGRIND_MAKE_MEM_DEFINED(start, size) 0
#endif

namespace weft::debug {

[[gnu::weak, gnu::visibility("default")]] void poison(const void*, std::size_t) __asm__(
    "__asan_poison_memory_region");
[[gnu::weak, gnu::visibility("default")]] void unpoison(const void*, std::size_t) __asm__(
    "__asan_unpoison_memory_region");

void mark_as_lent(pin::Span bytes) {
  // A sanitized build of Weft would report its own accesses.
#ifndef __SANITIZE_ADDRESS__
  if (poison != nullptr) poison(bytes.data(), bytes.length());
#endif
  (void)VALGRIND_MAKE_MEM_NOACCESS(bytes.data(), bytes.length());
}

void mark_as_returned(pin::Span bytes) {
#ifndef __SANITIZE_ADDRESS__
  if (unpoison != nullptr) unpoison(bytes.data(), bytes.length());
#endif
  (void)VALGRIND_MAKE_MEM_DEFINED(bytes.data(), bytes.length());
}

}  // namespace weft::debug
