#include "doctor/executable.hpp"

#include <elf.h>

#include <cstring>
#include <optional>
#include <string_view>

#include "base/descriptor.hpp"
#include "base/text.hpp"

namespace weft::cli::doctor {
namespace {

bool holds(std::string_view image, std::uint64_t offset, std::uint64_t size) {
  return offset <= image.size() && size <= image.size() - offset;
}

template <class Record>
std::optional<Record> record_at(std::string_view image, std::uint64_t offset) {
  if (!holds(image, offset, sizeof(Record))) return std::nullopt;
  Record record;
  std::memcpy(&record, image.data() + offset, sizeof record);
  return record;
}

/// Nothing if the file is damaged; empty if it names no loader.
std::optional<std::string> loader_of(std::string_view image, const Elf64_Ehdr& header) {
  for (std::size_t index = 0; index < header.e_phnum; ++index) {
    const auto segment = record_at<Elf64_Phdr>(image, header.e_phoff + index * header.e_phentsize);
    if (!segment) return std::nullopt;
    if (segment->p_type != PT_INTERP) continue;
    if (!holds(image, segment->p_offset, segment->p_filesz)) return std::nullopt;
    const std::string_view name = image.substr(segment->p_offset, segment->p_filesz);
    return std::string(name.substr(0, name.find('\0')));
  }
  return "";
}

/// Looks for the pattern with which libibverbs finds devices, since stripping leaves it in. It is
/// put together here so that `weft` does not contain it.
bool contains_verbs(std::string_view image) {
  return image.find(text("{}/class/infiniband_verbs", "%s")) != std::string_view::npos;
}

}  // namespace

Result<Executable> inspect(const std::string& path) {
  WEFT_TRY(image, read_file(path));
  if (image.starts_with("#!")) {
    return Executable{Executable::Format::script, image.substr(2, image.find('\n') - 2)};
  }
  const auto header = record_at<Elf64_Ehdr>(image, 0);
  if (!header || !image.starts_with(ELFMAG)) return Executable{};

  // These three fields lie at the same place in every class of ELF file; the rest do not.
  const auto& identity = header->e_ident;
  Executable found{.format = Executable::Format::elf};
  found.architecture = header->e_machine << 16U | identity[EI_CLASS] << 8U | identity[EI_DATA];
  constexpr int own_order = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ELFDATA2LSB : ELFDATA2MSB;
  if (identity[EI_CLASS] != ELFCLASS64 || identity[EI_DATA] != own_order) return found;

  const std::optional<std::string> loader = loader_of(image, *header);
  if (!loader) return Executable{};
  found.interpreter = *loader;
  found.contains_verbs = contains_verbs(image);
  return found;
}

}  // namespace weft::cli::doctor
