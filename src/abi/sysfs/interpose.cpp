#include "abi/sysfs/interpose.hpp"

#include <dlfcn.h>
#include <gnu/lib-names.h>

namespace weft::abi::sysfs {

void* next_definition(std::atomic<void*>& cache, const char* symbol) noexcept {
  void* definition = cache.load(std::memory_order_relaxed);
  if (definition != nullptr) [[likely]] {
    return definition != &cache ? definition : nullptr;
  }
  // Threads that race here find the same answer.
  const KeepErrno keep;
  definition = dlsym(RTLD_NEXT, symbol);
  // Nothing comes next where this library was loaded after libc, as a dependency's dependency.
  if (definition == nullptr) definition = dlsym(dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD), symbol);
  // A C library that lacks the call leaves an error, which the program must not find.
  if (definition == nullptr) dlerror();
  cache.store(definition != nullptr ? definition : &cache, std::memory_order_relaxed);
  return definition;
}

void bind_own_calls() noexcept {
  static constinit std::atomic<bool> bound{false};
  if (bound) return;
  for (const auto bind :
       {next_of<"open">, next_of<"stat">, next_of<"fstat">, next_of<"readlink">,
        next_of<"canonicalize_file_name">, next_of<"opendir">, next_of<"readdir">,
        next_of<"closedir">, next_of<"dirfd">, next_of<"sendto">, next_of<"sendmsg">,
        next_of<"send">, next_of<"__fxstat">, next_of<"__xstat">}) {
    bind();
  }
  bound = true;
}

}  // namespace weft::abi::sysfs
