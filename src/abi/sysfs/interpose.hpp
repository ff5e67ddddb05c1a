// How a libc call is interposed and handed on.
//
// An interposed call is not noexcept: the next definition may be a cancellation point, and glibc
// cancels by unwinding. Work on the view itself happens in noexcept functions that hold
// cancellation off.
#pragma once

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <type_traits>

#include "abi/sysfs/lookup.hpp"

/// Begins the definition of the libc function `name`. Its C++ name differs, so that libc's own
/// declaration does not apply: `nonnull` there would remove our test for a null path.
#define WEFT_INTERPOSE(result, name, ...)                                              \
  [[gnu::visibility("default")]] result interposed_##name(__VA_ARGS__) __asm__(#name); \
  result interposed_##name(__VA_ARGS__)

/// The definition of `name` that would have been called without Weft, looked up on first use.
#define WEFT_NEXT(name) WEFT_NEXT_AS(decltype(interposed_##name), #name)
// NOLINTBEGIN(bugprone-macro-parentheses): `signature` is a type.
#define WEFT_NEXT_AS(signature, symbol) \
  reinterpret_cast<std::add_pointer_t<signature>>(::weft::abi::sysfs::next_of<symbol>())
// NOLINTEND(bugprone-macro-parentheses)

namespace weft::abi::sysfs {

/// Keeps errno. Null if the C library lacks the call.
void* next_definition(std::atomic<void*>& cache, const char* symbol) noexcept;

template <std::size_t size>
struct Symbol {
  consteval Symbol(const char (&name)[size]) { std::copy_n(name, size, text); }
  char text[size];
};

template <Symbol symbol>
void* next_of() noexcept {
  static constinit std::atomic<void*> cache{nullptr};
  return next_definition(cache, symbol.text);
}

/// Looks up the calls that the adapter itself makes. Call it before taking the adapter's lock:
/// `dlsym` waits for any `dlopen`, whose constructors may be waiting for that lock.
void bind_own_calls() noexcept;

class KeepErrno {
 public:
  KeepErrno() = default;
  KeepErrno(const KeepErrno&) = delete;
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

/// Sets errno and gives libc's failure value: null or -1.
template <class Value>
Value failing(int error) {
  errno = error;
  if constexpr (std::is_pointer_v<Value>) {
    return nullptr;
  } else {
    return -1;
  }
}

/// Calls `own(node)` for a path in the view, and otherwise `next(path)`.
template <class Next, class Own>
auto route(int folder, const char* path, Next next, Own own, Last last = Last::followed)
    -> decltype(next(path)) {
  if (!may_be_in_view(folder, path)) [[likely]] {
    return next(path);
  }
  Target target = look_up(folder, path, last);
  switch (target.where) {
    case Target::Where::outside:
      return next(path);
    case Target::Where::elsewhere:
      return next(target.node.path.c_str());
    case Target::Where::inside:
      return own(target.node);
    case Target::Where::nowhere:
      break;
  }
  return failing<decltype(next(path))>(target.error);
}

}  // namespace weft::abi::sysfs
