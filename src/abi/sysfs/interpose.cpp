#include "abi/sysfs/interpose.hpp"

#include <dlfcn.h>
#include <gnu/lib-names.h>

namespace weft::abi::sysfs {

void* next_definition(std::atomic<void*>& cache, const char* symbol) noexcept {
  void* definition = cache.load(std::memory_order_relaxed);
  if (definition != nullptr) [[likely]] {
    return definition;
  }
  // Threads that race here find the same answer.
  const KeepErrno keep;
  definition = dlsym(RTLD_NEXT, symbol);
  // Nothing comes next where this library was loaded after libc, as a dependency's dependency.
  if (definition == nullptr) definition = dlsym(dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD), symbol);
  cache.store(definition, std::memory_order_relaxed);
  return definition;
}

}  // namespace weft::abi::sysfs
