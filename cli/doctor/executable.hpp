// What an executable file says of itself.
#pragma once

#include <cstdint>
#include <string>

#include "base/result.hpp"

namespace weft::cli::doctor {

struct Executable {
  enum class Format { other, script, elf };
  Format format = Format::other;
  /// Of a script, its first line after "#!". Of an ELF file, its dynamic loader, if it has one.
  std::string interpreter;
  /// The word size, byte order and instruction set together; only good for comparing.
  std::uint32_t architecture = 0;
  /// rdma-core's libibverbs is linked into the file itself.
  bool contains_verbs = false;
};

/// The file may be truncated or hostile.
Result<Executable> inspect(const std::string& path);

}  // namespace weft::cli::doctor
