// Handing a call on, and what the hooks share.
#pragma once

#include <dlfcn.h>

#include <cerrno>

#include "abi/preload/hooks.hpp"

/// Begins the definition of the C library's `name`, and declares `next_name`, which is the one
/// that would have been called without Weft. That is looked up at load, because the calls may come
/// from signal handlers, or at first use if that is earlier.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names.
#define WEFT_HOOK(result, name, ...)                                               \
  constinit Next<result(__VA_ARGS__)> next_##name{#name};                          \
  [[gnu::constructor]] void bind_##name() { next_##name.find(); }                  \
  [[gnu::visibility("default")]] result hooked_##name(__VA_ARGS__) __asm__(#name); \
  result hooked_##name(__VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

namespace weft::preload {

/// Null where nothing comes next, and for a call that `dlsym` itself makes.
void* look_up_next(const char* name);

template <class Function>
class Next {
 public:
  explicit constexpr Next(const char* name) : name_(name) {}

  Function* find() {
    Function* found = function_.load(std::memory_order_relaxed);
    if (found == nullptr) [[unlikely]] {
      found = reinterpret_cast<Function*>(look_up_next(name_));
      function_.store(found, std::memory_order_relaxed);
    }
    return found;
  }
  template <class... Arguments>
  auto operator()(Arguments... arguments) {
    return find()(arguments...);
  }

 private:
  const char* name_;
  std::atomic<Function*> function_{nullptr};
};

extern constinit std::atomic<Watcher*> attached;

inline Watcher* watcher() { return attached.load(std::memory_order_acquire); }

inline bool is_pinned(pin::Span span) { return watcher() != nullptr && watcher()->is_pinned(span); }

/// Runs `call`, which says whether it worked, with the pinned ones of `pages` out of its way.
template <class Call>
bool replacing(pin::Span pages, Loss loss, Call call, pin::Span kept = {}) {
  if (!is_pinned(pages)) return call();
  bool worked = false;
  auto forward = [&] { return (worked = call()) ? pages.start : Forward::failed; };
  watcher()->replace(pages, loss, kept, Forward(forward));
  return worked;
}

// In heap_calls.cpp.
void watch_allocator();
void release_heap();

}  // namespace weft::preload
