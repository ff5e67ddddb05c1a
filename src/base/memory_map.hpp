// This process's address space, as /proc/self/maps describes it.
#pragma once

#include <cstdint>
#include <vector>

#include "base/descriptor.hpp"

namespace weft {

struct MappedArea {
  std::uintptr_t start = 0;
  std::uintptr_t end = 0;
  int protection = 0;  // PROT_*
  bool shared = false;
  bool main_stack = false;
  std::uint64_t offset = 0;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;  // 0 unless a file backs it
};

Result<Descriptor> open_memory_map();
/// As it is now, in order of address.
Result<std::vector<MappedArea>> read_memory_map(const Descriptor& map);
std::uintptr_t page_size();
/// For an object that must have its pages to itself, whatever the kernel's choice.
#if defined(__x86_64__)
inline constexpr std::size_t largest_page = 4096;
#else
inline constexpr std::size_t largest_page = 65536;
#endif

}  // namespace weft
