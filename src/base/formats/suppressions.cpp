#include "base/formats/suppressions.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "base/descriptor.hpp"
#include "base/no_cancel.hpp"
#include "base/text.hpp"

namespace weft {
namespace {

constexpr std::size_t largest_rule_file = 4 << 20;

void append_utf8(std::string& words, char32_t code) {
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x1'0000 ? 2 : 3;
  constexpr std::array<char32_t, 4> leads{0, 0xC0, 0xE0, 0xF0};
  words += static_cast<char>(leads[trailing] | code >> 6 * trailing);
  for (int part = trailing - 1; part >= 0; --part)
    words += static_cast<char>(0x80 | (code >> 6 * part & 0x3F));
}

/// Windows begins a file with a byte order mark, and PowerShell writes UTF-16.
std::string as_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) return std::string(bytes.substr(3));
  const bool big_endian = bytes.starts_with("\xFE\xFF");
  if (!big_endian && !bytes.starts_with("\xFF\xFE")) return std::string(bytes);
  std::string words;
  char32_t high = 0;
  for (std::size_t at = 2; at + 1 < bytes.size(); at += 2) {
    const char32_t unit = static_cast<std::uint8_t>(bytes[big_endian ? at : at + 1]) << 8 |
                          static_cast<std::uint8_t>(bytes[big_endian ? at + 1 : at]);
    if (unit >> 10 == 0x36) {
      high = unit & 0x3FF;
    } else {
      append_utf8(words, unit >> 10 == 0x37 ? 0x1'0000 + (high << 10 | (unit & 0x3FF)) : unit);
    }
  }
  return words;
}

Result<std::string, std::string> read_rules(const std::string& path) {
  const NoCancel guard;
  const Result<Descriptor> file = open_to_read(path);
  std::string bytes;
  std::array<char, 4096> block{};
  ssize_t count = file ? 0 : -1;
  while (file && bytes.size() <= largest_rule_file &&
         (count = read(file->number(), block.data(), block.size())) > 0) {
    bytes.append(block.data(), count);
  }
  if (count < 0) return fail(text("cannot read {}: {}", path, errno_text(errno)));
  if (bytes.size() <= largest_rule_file) return as_utf8(bytes);
  return fail(
      text("{} is larger than {} MiB, the limit for suppressions", path, largest_rule_file >> 20));
}

std::string excerpt(std::string_view line) {
  constexpr std::size_t longest = 80;
  return text("'{}{}'", printable(line.substr(0, longest)), line.size() > longest ? "..." : "");
}

bool matches(const std::string& pattern, const Frame& frame) {
  const std::string anywhere = text("*{}*", pattern);
  for (const std::string* name : {&frame.function, &frame.file, &frame.module}) {
    if (fnmatch(anywhere.c_str(), name->c_str(), 0) == 0) return true;
  }
  return frame.line != 0 && pattern.find(':') != pattern.npos &&
         fnmatch(("*" + pattern).c_str(), text("{}:{}", frame.file, frame.line).c_str(), 0) == 0;
}

}  // namespace

Result<Suppressions, std::string> Suppressions::load(const std::string& path) {
  Suppressions suppressions;
  if (path.empty()) return suppressions;
  WEFT_TRY(contents, read_rules(path));
  const char* const line_end = contents.find('\n') != contents.npos ? "\n" : "\r";
  std::string_view rest = contents;
  for (int number = 1; !rest.empty(); ++number) {
    const std::string_view line = trimmed(take_until(rest, line_end));
    if (line.empty() || line.starts_with('#')) continue;
    const std::size_t colon = line.find(':');
    const std::string_view kind = trimmed(line.substr(0, colon));
    const std::string_view pattern = colon == line.npos ? "" : trimmed(line.substr(colon + 1));
    if (pattern.empty())
      return fail(text("{}:{}: expected KIND:PATTERN, not {}", path, number, excerpt(line)));
    if (kind != "*" && std::ranges::count(mistakes, kind, &MistakeInfo::name) == 0) {
      return fail(text("{}:{}: {} is not a kind of finding, such as leak, or *", path, number,
                       excerpt(kind)));
    }
    const std::size_t comment = std::min(pattern.find(" #"), pattern.find("\t#"));
    suppressions.rules_.push_back(
        {std::string(kind),
         {std::string(pattern), std::string(trimmed(pattern.substr(0, comment)))},
         text("{}:{}: {}", path, number, excerpt(line))});
  }
  return suppressions;
}

bool Suppressions::silence(const Finding& finding) const {
  bool silenced = false;
  for (const Rule& rule : rules_) {
    if (rule.kind != "*" && rule.kind != finding.kind) continue;
    const auto is_named = [&](const Frame& frame) {
      return matches(rule.patterns[0], frame) || matches(rule.patterns[1], frame);
    };
    for (const Trace& trace : finding.traces) {
      if (std::ranges::any_of(trace.frames, is_named)) silenced = rule.used = true;
    }
  }
  return silenced;
}

std::vector<std::string> Suppressions::unused() const {
  std::vector<std::string> origins;
  for (const Rule& rule : rules_) {
    if (!rule.used) origins.push_back(rule.origin);
  }
  return origins;
}

}  // namespace weft
