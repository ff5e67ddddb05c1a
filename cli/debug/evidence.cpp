#include "debug/evidence.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "base/descriptor.hpp"
#include "base/formats/fault_spec.hpp"
#include "base/text.hpp"
#include "variables.hpp"
#include "witness/witness.hpp"
#include "words.hpp"

namespace weft::cli {
namespace {

constexpr std::size_t longest_log = 1 << 22;

std::optional<Evidence::Death> death_named(const std::string& name) {
  std::vector<std::string> parts = split(name, ".");
  if (parts.size() < 3 || parts[0] != witness::signal_prefix) return std::nullopt;
  return Evidence::Death{static_cast<int>(parse_number(parts[1]).value_or(0)),
                         parse_number(parts[2]).value_or(0),
                         join({parts.begin() + 3, parts.end()}, ".")};
}

/// A process of another user may have made it, so it could be anything.
Result<std::string> read_log(const std::string& path) {
  WEFT_TRY(file,
           Descriptor::adopt(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)));
  std::string log(longest_log, '\0');
  const ssize_t count = read(file.number(), log.data(), log.size());
  if (count < 0) return fail_with_errno();
  return log.substr(0, count);
}

}  // namespace

Result<EvidenceFolder, std::string> EvidenceFolder::create() {
  WEFT_CHECK(private_file(witness::library_name));
  WEFT_TRY(libraries, library_folder());
  WEFT_TRY(folder, RunFolder::create());
  const char* const path = folder->secret_path().c_str();
  if (mkdir(path, 0700) != 0 || chmod(path, 01733) != 0) return folder->refuse(errno);
  EvidenceFolder evidence;
  evidence.witness_ = text("{}/{}", libraries, witness::library_name);
  evidence.folder_ = std::move(folder);
  return evidence;
}

std::vector<Assignment> EvidenceFolder::variables() const {
  const std::string& path = folder_->secret_path();
  std::vector<Assignment> all{{witness::folder_variable, path},
                              {"LD_PRELOAD", text("{}:{}", variable("LD_PRELOAD"), witness_)}};
  const char quote = path.find('"') == path.npos ? '"' : '\'';
  for (const char* const name : {"ASAN_OPTIONS", "HWASAN_OPTIONS", "LSAN_OPTIONS", "MSAN_OPTIONS",
                                 "TSAN_OPTIONS", "UBSAN_OPTIONS"}) {
    all.push_back({name, text("{0}:log_path={1}{2}/{3}{1}", variable(name), quote, path,
                              witness::log_prefix)});
  }
  return all;
}

Evidence EvidenceFolder::collect() const {
  std::set<std::filesystem::path> files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder_->secret_path(), error))
    files.insert(entry.path());
  Evidence evidence;
  for (const std::filesystem::path& file : files) {
    if (const auto death = death_named(file.filename())) {
      evidence.deaths.push_back(*death);
    } else if (const Result<std::string> log = read_log(file)) {
      std::ranges::move(reports_in(*log), std::back_inserter(evidence.reports));
      evidence.logs += *log + '\n';
    } else {
      const std::string summary =
          "a sanitizer's report cannot be read: " + errno_text(log.error().value);
      evidence.reports.push_back({SanitizerReport::fatal, summary, summary});
    }
  }
  return evidence;
}

}  // namespace weft::cli
