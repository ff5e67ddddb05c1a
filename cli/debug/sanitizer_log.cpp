#include "debug/sanitizer_log.hpp"

#include <optional>

#include "base/text.hpp"
#include "words.hpp"

namespace weft::cli {
namespace {

/// Empty if `mark` is not in the line.
std::string after(const std::string& line, std::string_view mark) {
  const std::size_t at = line.find(mark);
  return at == line.npos ? "" : line.substr(at + mark.size());
}

std::optional<SanitizerReport> report_begun_by(const std::string& line) {
  using enum SanitizerReport::Kind;
  if (const std::size_t at = line.find("runtime error: "); at != line.npos)
    return SanitizerReport{survivable, "UndefinedBehaviorSanitizer: " + line, line.substr(0, at)};
  if (const std::size_t at = line.find("irect leak of "); at != line.npos)
    return SanitizerReport{leak, "LeakSanitizer: " + line.substr(0, line.find(" allocated", at))};
  if (const std::string rest = after(line, "WARNING: ThreadSanitizer: "); !rest.empty()) {
    const std::string summary = "ThreadSanitizer: " + rest.substr(0, rest.find(" (pid="));
    return SanitizerReport{survivable, summary, summary};
  }
  if (line.find("detected memory leaks") != line.npos) return std::nullopt;
  for (const char* const mark : {"ERROR: ", "FATAL: ", "WARNING: "}) {
    const std::string rest = after(line, mark);
    const bool warning = *mark == 'W' && !rest.starts_with("MemorySanitizer: ");
    if (!warning && rest.find("Sanitizer") != rest.npos) return SanitizerReport{fatal, rest, rest};
  }
  if (line.find("CHECK failed") != line.npos) return SanitizerReport{fatal, line, line};
  return std::nullopt;
}

/// A leak is known by its stack, since one summary covers all and counts their bytes.
void add_line(SanitizerReport& report, const std::string& line) {
  if (report.kind == SanitizerReport::leak) {
    const std::vector<std::string> words = split(line, " ");
    if (words.size() > 2 && words[0].starts_with('#'))
      report.signature += join({words.begin() + 2, words.end()}, " ");
    return;
  }
  const std::string summary = after(line, "SUMMARY: ");
  if (summary.empty() || report.summary.find("runtime error: ") != std::string::npos) return;
  report.summary = summary;
  report.signature = summary;
}

}  // namespace

std::vector<SanitizerReport> reports_in(std::string_view log) {
  std::vector<SanitizerReport> reports;
  for (const std::string& line : split(log, "\n")) {
    if (std::optional<SanitizerReport> report = report_begun_by(line)) {
      reports.push_back(std::move(*report));
    } else if (!reports.empty()) {
      add_line(reports.back(), line);
    }
  }
  return reports;
}

}  // namespace weft::cli
