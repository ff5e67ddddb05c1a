#include "abi/preload/mappings.hpp"
#include "abi/preload/next.hpp"

namespace weft::preload {

constinit std::atomic<Watcher*> attached{nullptr};

}  // namespace weft::preload

constinit const weft::preload::Hooks weft_hooks{
    .attach =
        [](weft::preload::Watcher& watcher) {
          if (weft::preload::attached.exchange(&watcher) == nullptr)
            weft::preload::watch_allocator();
        },
    .is_in_file = [](weft::pin::Span span) { return weft::preload::files.overlaps(span); },
    .release_heap = weft::preload::release_heap};
