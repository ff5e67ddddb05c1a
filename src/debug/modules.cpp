#include "debug/modules.hpp"

#include <cxxabi.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <span>

namespace weft::debug {
namespace {

std::span<const ElfW(Phdr)> segments_of(const dl_phdr_info& module) {
  return {module.dlpi_phdr, module.dlpi_phnum};
}

/// Calls `visit` with the module that holds `address`, which cannot be unloaded meanwhile.
template <class Visit>
void with_module_at(std::uintptr_t address, Visit visit) {
  auto step = [&](const dl_phdr_info& module) {
    const bool found = std::ranges::any_of(segments_of(module), [&](const ElfW(Phdr) & segment) {
      return segment.p_type == PT_LOAD &&
             address - module.dlpi_addr - segment.p_vaddr < segment.p_memsz;
    });
    if (found) visit(module);
    return found ? 1 : 0;
  };
  dl_iterate_phdr([](dl_phdr_info* module, std::size_t /*size*/,
                     void* action) { return (*static_cast<decltype(step)*>(action))(*module); },
                  &step);
}

template <class Entry>
const Entry* dynamic_table(const dl_phdr_info& module, ElfW(Sxword) tag) {
  for (const ElfW(Phdr) & segment : segments_of(module)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    for (const auto* entry = reinterpret_cast<const ElfW(Dyn)*>(module.dlpi_addr + segment.p_vaddr);
         entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag != tag) continue;
      // The loader relocates these addresses only where it can write them.
      const std::uintptr_t place = entry->d_un.d_ptr;
      return reinterpret_cast<const Entry*>(place < module.dlpi_addr ? module.dlpi_addr + place
                                                                     : place);
    }
  }
  return nullptr;
}

/// Only the hash tables tell. GNU's chains end at a word whose lowest bit is set.
std::size_t symbol_count(const dl_phdr_info& module) {
  const auto* const gnu = dynamic_table<std::uint32_t>(module, DT_GNU_HASH);
  if (gnu == nullptr) {
    const auto* const classic = dynamic_table<Elf_Symndx>(module, DT_HASH);
    return classic != nullptr ? classic[1] : 0;
  }
  const std::uint32_t first_hashed = gnu[1];
  const std::span buckets(gnu + 4 + gnu[2] * (sizeof(ElfW(Addr)) / sizeof *gnu), gnu[0]);
  std::uint32_t last = buckets.empty() ? 0 : std::ranges::max(buckets);
  if (last < first_hashed) return first_hashed;
  const std::uint32_t* const chains = buckets.data() + buckets.size();
  while ((chains[last - first_hashed] & 1) == 0) ++last;
  return last + 1;
}

const char* symbol_at(const dl_phdr_info& module, std::uintptr_t address) {
  const auto* const symbols = dynamic_table<ElfW(Sym)>(module, DT_SYMTAB);
  const auto* const names = dynamic_table<char>(module, DT_STRTAB);
  if (symbols == nullptr || names == nullptr) return "";
  for (const ElfW(Sym) & symbol : std::span(symbols, symbol_count(module))) {
    if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) != STT_TLS &&
        address - module.dlpi_addr - symbol.st_value < symbol.st_size)
      return names + symbol.st_name;
  }
  return "";
}

}  // namespace

Module module_at(std::uintptr_t address) {
  Module found;
  with_module_at(address, [&](const dl_phdr_info& module) {
    found = {module.dlpi_name, module.dlpi_addr};
  });
  return found;
}

std::string function_at(std::uintptr_t address) {
  std::string name;
  with_module_at(address, [&](const dl_phdr_info& module) { name = symbol_at(module, address); });
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> plain(
      __cxxabiv1::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : name;
}

}  // namespace weft::debug
