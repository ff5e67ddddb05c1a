// `free` and `realloc`, for the allocators that give pages back without calling `munmap` by name:
// the C library's own, and the sanitizers'.
#include <gnu/libc-version.h>
#include <malloc.h>

#include <array>
#include <cstring>

#include "abi/preload/next.hpp"

namespace weft::preload {
namespace {

/// What glibc keeps just before a block.
class Chunk {
 public:
  explicit Chunk(void* block) : header_(static_cast<std::size_t*>(block) - 2) {}

  pin::Span header() const { return pin::Span::of(header_, 2 * sizeof *header_); }
  pin::Span span() const { return pin::Span::of(header_, header_[1] & ~flag_bits); }
  bool has_own_mapping() const { return (header_[1] & 2) != 0; }
  /// The lowest address of its heap, or 0 for the main one, which grows by `brk`.
  std::uintptr_t heap() const { return (header_[1] & 4) != 0 ? span().start & -heap_size : 0; }

  static constexpr std::uintptr_t heap_size = 64 << 20;

 private:
  static constexpr std::size_t flag_bits = 7;
  const std::size_t* header_;
};

/// A heap is trimmed from the top down, in whichever later call finds it free. So of the blocks
/// that are freed with pinned pages, each heap's highest is held back. The others are reused, as
/// they are on hardware.
struct Plug {
  std::atomic<std::uintptr_t> heap_end;  // 0 while the entry is unused
  std::atomic<void*> block;
};

constinit std::array<Plug, 1024> plugs{};
constinit std::atomic<bool> allocator_is_glibc{false};

/// Null if there are more heaps than entries.
Plug* plug_for(const Chunk& chunk) {
  const std::uintptr_t end = chunk.heap() + Chunk::heap_size;
  for (Plug& plug : plugs) {
    std::uintptr_t seen = plug.heap_end;
    if (seen == end ||
        (seen == 0 && (plug.heap_end.compare_exchange_strong(seen, end) || seen == end)))
      return &plug;
  }
  return nullptr;
}

bool would_plug(void* block) {
  const Plug* const plug = plug_for(Chunk(block));
  return plug != nullptr && std::less{}(plug->block.load(), block);
}

bool has_pinned_pages(void* block) {
  return allocator_is_glibc.load(std::memory_order_acquire) && block != nullptr &&
         watcher()->is_pinned(Chunk(block).span());
}

void free_pinned(void* block);
void* reallocate_pinned(void* block, std::size_t size);

// What the sanitizers offer, where one is there.
int (*sanitizer_owns)(const volatile void*) = nullptr;
std::size_t (*sanitizer_size_of)(const volatile void*) = nullptr;

/// A sanitizer gives a large block a mapping of its own, and may still copy it after this call.
void on_sanitized_free(const volatile void* block) {
  constexpr std::size_t largest_pooled = 128 << 10;
  const auto* const start = const_cast<const void*>(block);
  const std::size_t size = sanitizer_owns(block) != 0 ? sanitizer_size_of(block) : 0;
  if (is_pinned(pin::Span::of(start, size)))
    watcher()->on_freeing(pin::Span::of(start, size), "free");
  if (size > largest_pooled)
    replacing(pin::pages_of(pin::Span::of(start, size)), Loss::freed_block, [] { return true; });
}

template <class Function>
bool look_up(Function*& function, const char* name) {
  function = reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
  if (function == nullptr) dlerror();
  return function != nullptr;
}

const void* module_of(const void* function) {
  Dl_info found{};
  return dladdr(function, &found) != 0 ? found.dli_fbase : nullptr;
}

}  // namespace

WEFT_HOOK(void, free, void* block) {
  if (has_pinned_pages(block)) [[unlikely]] {
    watcher()->on_freeing(pin::Span::of(block, malloc_usable_size(block)), "free");
    return free_pinned(block);
  }
  if (auto* const next = next_free.find()) return next(block);
}

WEFT_HOOK(void*, realloc, void* block, std::size_t size) {
  if (has_pinned_pages(block)) [[unlikely]] {
    watcher()->on_freeing(pin::Span::of(block, malloc_usable_size(block)), "realloc");
    return reallocate_pinned(block, size);
  }
  return next_realloc(block, size);
}

namespace {

constinit Next<void*(std::size_t)> next_malloc{"malloc"};

[[gnu::noinline]] void free_pinned(void* block) {
  const Chunk chunk(block);
  if (chunk.has_own_mapping()) {
    const auto call = [block] {
      next_free(block);
      return true;
    };
    replacing(pin::pages_of(chunk.span()), Loss::mapping, call, chunk.header());
    return;
  }
  if (would_plug(block)) {
    // A heap that one block nearly fills would never be used again. Its stump keeps it mapped.
    if (chunk.heap() != 0 && chunk.span().length() > Chunk::heap_size / 4)
      block = next_realloc(block, 1);
    std::atomic<void*>& held = plug_for(Chunk(block))->block;
    for (void* lower = held; std::less{}(lower, block);) {
      if (held.compare_exchange_weak(lower, block)) return next_free(lower);
    }
  }
  next_free(block);
}

[[gnu::noinline]] void* reallocate_pinned(void* block, std::size_t size) {
  const Chunk chunk(block);
  if (!chunk.has_own_mapping() && !would_plug(block)) return next_realloc(block, size);
  const std::size_t room = malloc_usable_size(block);
  if (size != 0 && size <= room) {
    if (!chunk.has_own_mapping()) return block;
    const pin::Span cut_off{pin::pages_of(pin::Span::of(block, size)).end, chunk.span().end};
    replacing(cut_off, Loss::mapping,
              [&] { return (block = next_realloc(block, size)) != nullptr; });
    return block;
  }
  void* const fresh = size != 0 ? next_malloc(size) : nullptr;
  if (fresh != nullptr) std::memcpy(fresh, block, room);
  if (fresh != nullptr || size == 0) free_pinned(block);
  return fresh;
}

}  // namespace

void watch_allocator() {
  next_malloc.find();
  allocator_is_glibc = module_of(reinterpret_cast<void*>(next_free.find())) ==
                       module_of(reinterpret_cast<void*>(gnu_get_libc_version));
  using Allocated = void(const volatile void*, std::size_t);
  int (*install)(Allocated*, void (*)(const volatile void*)) = nullptr;
  if (look_up(install, "__sanitizer_install_malloc_and_free_hooks") &&
      look_up(sanitizer_owns, "__sanitizer_get_ownership") &&
      look_up(sanitizer_size_of, "__sanitizer_get_allocated_size")) {
    install([](const volatile void*, std::size_t) {}, on_sanitized_free);
  }
}

void release_heap() {
  for (Plug& plug : plugs) {
    if (plug.heap_end == 0) return;
    void* const block = plug.block.exchange(nullptr);
    if (block == nullptr) continue;
    if (is_pinned({Chunk(block).heap(), Chunk(block).span().end})) {
      free_pinned(block);
    } else {
      next_free(block);
    }
  }
}

}  // namespace weft::preload
