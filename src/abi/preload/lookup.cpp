// `dlsym`, which hides the mapping hooks from those who would overwrite them.
//
// UCX, libfabric and Open MPI look up `munmap` and its like, and patch the code that they find.
// That must be the C library's: its `free` calls no other, and a hook that is patched hears nothing
// more.
#include <link.h>

#include <array>

#include "abi/preload/next.hpp"

namespace weft::preload {
namespace {

using Lookup = void*(void* handle, const char* name);

Lookup* real_dlsym() {
  static constinit std::atomic<Lookup*> real{nullptr};
  // The version that all machines share, then the first ones of x86-64 and of ARM.
  for (const char* const version : {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"}) {
    if (real != nullptr) break;
    real = reinterpret_cast<Lookup*>(dlvsym(RTLD_NEXT, "dlsym", version));
  }
  return real;
}

/// A sanitizer that is looking up `strcmp` cannot serve a call of it yet.
bool is_same(const char* one, const char* other) {
  for (; *one == *other; ++one, ++other) {
    if (*one == '\0') return true;
  }
  return false;
}

bool gets_patched(const char* name) {
  return std::ranges::any_of(
      std::array{"mmap", "munmap", "mremap", "madvise", "shmat", "shmdt", "brk", "sbrk"},
      [name](const char* patched) { return is_same(name, patched); });
}

const link_map* object_at(const void* address) {
  Dl_info symbol{};
  void* object = nullptr;
  dladdr1(address, &symbol, &object, RTLD_DL_LINKMAP);
  return static_cast<const link_map*>(object);
}

/// Whoever wraps a call from in front of us, as a sanitizer does, must go on finding the hook.
[[gnu::noinline]] bool must_hide(void* handle, const char* name, const void* caller) {
  if ((handle != RTLD_DEFAULT && handle != RTLD_NEXT) || !gets_patched(name)) return false;
  const link_map* const ours = object_at(&attached);
  if (object_at(real_dlsym()(RTLD_DEFAULT, name)) != ours) return false;
  const link_map* const callers = object_at(caller);
  const link_map* earlier = ours->l_prev;
  while (earlier != nullptr && earlier != callers) earlier = earlier->l_prev;
  return handle == RTLD_DEFAULT || earlier != nullptr;
}

}  // namespace

void* look_up_next(const char* name) {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local volatile bool looking = false;
  if (looking) return nullptr;
  const int saved = errno;
  looking = true;
  void* const found = real_dlsym()(RTLD_NEXT, name);
  // A C library that lacks the call leaves an error, which the program must not find.
  if (found == nullptr) dlerror();
  looking = false;
  errno = saved;
  return found;
}

[[gnu::visibility("default")]] void* hooked_dlsym(void* handle, const char* name) __asm__("dlsym");
void* hooked_dlsym(void* handle, const char* name) {
  if (must_hide(handle, name, __builtin_return_address(0))) return look_up_next(name);
  // This must compile to a jump, since the return address says where the search starts.
  return real_dlsym()(handle, name);
}

}  // namespace weft::preload
