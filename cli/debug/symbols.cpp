#include "debug/symbols.hpp"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/descriptor.hpp"
#include "base/formats/fault_spec.hpp"
#include "base/text.hpp"
#include "process.hpp"
#include "words.hpp"

namespace weft::cli {
namespace {

/// Without one, addr2line offers the nearest exported function, which is usually the wrong one.
bool has_symbol_table(const std::string& path) {
  const auto file = Descriptor::adopt(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const auto read_at = [&](auto& into, std::uint64_t offset) {
    return file && pread(file->number(), &into, sizeof into, offset) == sizeof into;
  };
  Elf64_Ehdr header{};
  if (!read_at(header, 0)) return false;
  for (std::uint64_t index = 0; index < header.e_shnum; ++index) {
    Elf64_Shdr section{};
    if (!read_at(section, header.e_shoff + index * header.e_shentsize)) return false;
    if (section.sh_type == SHT_SYMTAB) return true;
  }
  return false;
}

/// `place` is "FILE:LINE", perhaps with a remark after it, and has question marks if unknown.
Frame refined(Frame frame, const std::string& function, std::string_view place, bool trust_names) {
  place = place.substr(0, place.find(" (discriminator"));
  const std::size_t colon = place.rfind(':');
  frame.line = parse_number(place.substr(colon + 1)).value_or(0);
  if (frame.line != 0) frame.file = place.substr(0, colon);
  if (function != "??" && (trust_names || frame.line != 0)) frame.function = function;
  return frame;
}

/// GNU addr2line gets either the file or the name of these wrong, so both are tried.
bool is_inline_verb(const Frame& frame) {
  return frame.file.ends_with("/infiniband/verbs.h") || frame.function.starts_with("ibv_") ||
         frame.function.starts_with("__ibv_") || frame.function.starts_with("___ibv_");
}

/// Without the parameters and the unnamed namespaces of C++.
std::string shortened(std::string name) {
  constexpr std::string_view unnamed = "(anonymous namespace)::";
  for (std::size_t at = 0; (at = name.find(unnamed)) != name.npos;) name.erase(at, unnamed.size());
  if (!name.ends_with(')') && !name.ends_with(") const")) return name;
  int depth = 0;
  for (std::size_t at = name.rfind(')'); at > 0; --at) {
    depth += name[at] == ')' ? 1 : name[at] == '(' ? -1 : 0;
    if (depth == 0) return name.substr(0, at);
  }
  return name;
}

}  // namespace

void Symbols::resolve(std::vector<Trace>& traces) {
  std::map<std::string, std::vector<Frame>> wanted;
  for (const Trace& trace : traces) {
    for (const Frame& frame : trace.frames) {
      if (known_.try_emplace({frame.module, frame.offset}, 1, frame).second)
        wanted[frame.module].push_back(frame);
    }
  }
  for (const auto& [module, frames] : wanted) look_up(module, frames);
  for (Trace& trace : traces) {
    for (const Frame& raw : std::exchange(trace.frames, {})) {
      for (Frame frame : known_.at({raw.module, raw.offset})) {
        frame.function = shortened(frame.function);
        if (!trace.frames.empty() || !is_inline_verb(frame)) trace.frames.push_back(frame);
      }
    }
  }
}

void Symbols::look_up(const std::string& module, const std::vector<Frame>& frames) {
  std::vector<std::string> command{"llvm-addr2line", "-a", "-f", "-i", "-C", "-e", module};
  for (const Frame& frame : frames) command.push_back(text("{:#x}", frame.offset));
  std::string output = output_of(command);
  command[0] = "addr2line";
  if (output.empty()) output = output_of(command);
  const bool trust_names = has_symbol_table(module);

  // Each address is echoed, and then come two lines for each function that is inlined there.
  const std::vector<std::string> lines = split(output, "\n");
  std::size_t at = 0;
  for (const Frame& frame : frames) {
    if (at == lines.size() || parse_number(lines[at++]) != frame.offset) return;
    std::vector<Frame> found;
    for (; at + 1 < lines.size() && !lines[at].starts_with("0x"); at += 2)
      found.push_back(refined(frame, lines[at], lines[at + 1], trust_names));
    if (!found.empty()) known_[{module, frame.offset}] = std::move(found);
  }
}

}  // namespace weft::cli
