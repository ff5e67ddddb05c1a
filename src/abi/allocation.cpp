// The library's own `new` and `delete`, which fall back on the reserve. The version script hides
// them from the program. Every form is here, because a sanitizer would supply any that is not.
#include <cstdlib>
#include <new>

#include "base/reserve.hpp"

namespace {

using Alignment = std::align_val_t;
constexpr Alignment plain{__STDCPP_DEFAULT_NEW_ALIGNMENT__};

void* obtain_or_null(std::size_t size, Alignment alignment) noexcept {
  const auto unit = static_cast<std::size_t>(alignment);
  void* const block = alignment <= plain ? std::malloc(size == 0 ? 1 : size)
                                         : std::aligned_alloc(unit, (size + unit - 1) & -unit);
  return block != nullptr ? block : weft::reserve::take(size, unit);
}

void* obtain(std::size_t size, Alignment alignment) {
  void* const block = obtain_or_null(size, alignment);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void let_go(void* block) noexcept {
  if (!weft::reserve::give_back(block)) std::free(block);
}

}  // namespace

// The C++ runtime, which is linked in last, must find these still there.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of names.
#define WEFT_ALLOCATION(make, unmake)                                                            \
  [[gnu::used]] void* operator make(std::size_t size) { return obtain(size, plain); }            \
  [[gnu::used]] void* operator make(std::size_t size, Alignment to) { return obtain(size, to); } \
  [[gnu::used]] void* operator make(std::size_t size, const std::nothrow_t&) noexcept {          \
    return obtain_or_null(size, plain);                                                          \
  }                                                                                              \
  [[gnu::used]] void* operator make(std::size_t size, Alignment to,                              \
                                    const std::nothrow_t&) noexcept {                            \
    return obtain_or_null(size, to);                                                             \
  }                                                                                              \
  [[gnu::used]] void operator unmake(void* block) noexcept { let_go(block); }                    \
  [[gnu::used]] void operator unmake(void* block, std::size_t) noexcept { let_go(block); }       \
  [[gnu::used]] void operator unmake(void* block, Alignment) noexcept { let_go(block); }         \
  [[gnu::used]] void operator unmake(void* block, std::size_t, Alignment) noexcept {             \
    let_go(block);                                                                               \
  }                                                                                              \
  [[gnu::used]] void operator unmake(void* block, const std::nothrow_t&) noexcept { let_go(block); }
// NOLINTEND(bugprone-macro-parentheses)

WEFT_ALLOCATION(new, delete)
WEFT_ALLOCATION(new[], delete[])
