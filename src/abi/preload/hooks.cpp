#include "abi/preload/mappings.hpp"
#include "abi/preload/next.hpp"

namespace weft::preload {

constinit std::atomic<Watcher*> attached{nullptr};

void* look_up_next(const char* name) {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local volatile bool looking = false;
  if (looking) return nullptr;
  const int saved = errno;
  looking = true;
  void* const found = dlsym(RTLD_NEXT, name);
  // A C library that lacks the call leaves an error, which the program must not find.
  if (found == nullptr) dlerror();
  looking = false;
  errno = saved;
  return found;
}

}  // namespace weft::preload

constinit const weft::preload::Hooks weft_hooks{
    .attach =
        [](weft::preload::Watcher& watcher) {
          if (weft::preload::attached.exchange(&watcher) == nullptr)
            weft::preload::watch_allocator();
        },
    .is_in_file = [](weft::pin::Span span) { return weft::preload::files.overlaps(span); },
    .release_heap = weft::preload::release_heap};
