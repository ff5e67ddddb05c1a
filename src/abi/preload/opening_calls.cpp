// `dlopen`, which gives Weft's libraries for any name or path of rdma-core's.
//
// A search would find another copy through an RPATH, and Python's wheels bundle copies with names
// such as libibverbs-1a2b3c4d.so.1.14.
#include "abi/preload/next.hpp"

namespace weft::preload {
namespace {

/// A loop of our own, since a sanitizer's `strncmp` may not be ready yet. Null unless `name` begins
/// with `start`.
const char* behind(const char* name, const char* start) {
  for (; *start != '\0'; ++start, ++name) {
    if (*name != *start) return nullptr;
  }
  return name;
}

bool is_copy_of(const char* name, const char* stem) {
  const char* rest = behind(name, stem);
  if (rest == nullptr) return false;
  // Each repair of a wheel adds eight hexadecimal digits.
  while (*rest == '-') {
    const char* const digits = ++rest;
    while ((*rest >= '0' && *rest <= '9') || (*rest >= 'a' && *rest <= 'f')) ++rest;
    if (rest - digits != 8) return false;
  }
  rest = behind(rest, ".so");
  return rest != nullptr && (*rest == '\0' || *rest == '.');
}

/// Weft's are loaded already, and the loader knows them by these names.
[[gnu::noinline]] const char* substitute(const char* path) {
  const char* name = path;
  for (const char* letter = path; *letter != '\0'; ++letter) {
    if (*letter == '/') name = letter + 1;
  }
  if (is_copy_of(name, "libibverbs")) return "libibverbs.so.1";
  return is_copy_of(name, "librdmacm") ? "librdmacm.so.1" : path;
}

}  // namespace

WEFT_HOOK(void*, dlopen, const char* path, int flags) {
  // This must compile to a jump, since the return address says whose RUNPATH is searched.
  return next_dlopen.find()(path != nullptr ? substitute(path) : nullptr, flags);
}

}  // namespace weft::preload
