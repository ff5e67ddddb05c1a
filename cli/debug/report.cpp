#include "debug/report.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/formats/fault_spec.hpp"
#include "base/formats/private_file.hpp"
#include "base/no_write_signal.hpp"
#include "base/text.hpp"
#include "words.hpp"

namespace weft::cli {
namespace {

Failure<std::string> cannot_write(const std::string& path, std::string_view reason) {
  return fail(text("cannot write the report '{}': {}", path, reason));
}

/// Its first keys tell a report from other JSON, however it has been laid out since.
bool begins_a_report(std::string_view head) {
  const std::string tight = join(split(head, " \t\r\n:,"), "");
  return (tight.starts_with(R"({"status")") && tight.find(R"("signal")") != tight.npos &&
          tight.find(R"("findings"[)") != tight.npos) ||
         tight.starts_with(R"({"paths"[{"fault")");
}

/// The descriptor by which this process can already write to that file, or -1.
int writer_of(const struct stat& file) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    const int number = parse_number(entry.path().filename().native()).value_or(-1);
    struct stat status {};
    if (fstat(number, &status) == 0 && status.st_dev == file.st_dev &&
        status.st_ino == file.st_ino && (fcntl(number, F_GETFL) & O_ACCMODE) != O_RDONLY)
      return number;
  }
  return -1;
}

Result<Descriptor, std::string> as_stream(int number) {
  Result<Descriptor> stream = Descriptor::adopt(number);
  if (!stream) return fail(errno_text(stream.error().value));
  return std::move(*stream);
}

/// A stream is only written to. /dev/stdout is one even where it leads to a file, such as a log,
/// whose contents and mode are the caller's business.
Result<Descriptor, std::string> open_report(const std::string& path) {
  if (struct stat status{}; stat(path.c_str(), &status) == 0) {
    if (const int writer = writer_of(status); writer >= 0)
      return as_stream(fcntl(writer, F_DUPFD_CLOEXEC, 0));
    if (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode))
      return as_stream(open(path.c_str(), O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC));
  }
  WEFT_TRY(file, open_private(path, {"a report", begins_a_report}));
  if (ftruncate(file.number(), 0) != 0) return fail(errno_text(errno));
  return std::move(file);
}

}  // namespace

Result<ReportFile, std::string> ReportFile::open(const Invocation& invocation) {
  ReportFile report;
  const auto given = invocation.options.find(report_option);
  if (given == invocation.options.end()) return report;
  report.path_ = given->second;
  Result<Descriptor, std::string> file = open_report(report.path_);
  if (!file) return cannot_write(report.path_, file.error());
  report.file_ = std::move(*file);
  return report;
}

Result<void, std::string> ReportFile::write_text(std::string_view json) const {
  while (file_ && !json.empty()) {
    const ssize_t count = write_without_signal(file_.number(), json);
    if (count < 0) return cannot_write(path_, errno_text(errno));
    json.remove_prefix(count);
  }
  return {};
}

}  // namespace weft::cli
