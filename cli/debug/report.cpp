#include "debug/report.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/no_write_signal.hpp"
#include "base/text.hpp"

namespace weft::cli {
namespace {

Failure<std::string> cannot_write(const std::string& path, int error) {
  return fail(text("cannot write the report '{}': {}", path, errno_text(error)));
}

}  // namespace

Result<ReportFile, std::string> ReportFile::open(const Invocation& invocation) {
  ReportFile report;
  const auto given = invocation.options.find(report_option);
  if (given == invocation.options.end()) return report;
  report.path_ = given->second;
  Result<Descriptor> file = Descriptor::adopt(
      ::open(report.path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666));
  if (!file) return cannot_write(report.path_, file.error().value);
  report.file_ = std::move(*file);
  return report;
}

Result<void, std::string> ReportFile::write_text(std::string_view json) const {
  while (file_ && !json.empty()) {
    const ssize_t count = write_without_signal(file_.number(), json);
    if (count < 0) return cannot_write(path_, errno);
    json.remove_prefix(count);
  }
  return {};
}

}  // namespace weft::cli
