// The loaded modules and the names that they export.
//
// `dladdr` would take the lock that `dlopen` holds while constructors run. A constructor may call
// verbs, so that lock must never be waited for under the adapter's.
#pragma once

#include <cstdint>
#include <string>

namespace weft::debug {

struct Module {
  const char* name = "?";  // empty for the program
  std::uintptr_t bias = 0;
};

Module module_at(std::uintptr_t address);

/// The exported function that holds `address`, demangled. Empty if there is none.
std::string function_at(std::uintptr_t address);

}  // namespace weft::debug
