// What --report writes. docs/debugging.md describes the fields, which are there to stay.
#pragma once

#include <optional>

#include "base/descriptor.hpp"
#include "base/formats/finding.hpp"
#include "subcommand.hpp"

namespace weft::cli {

struct RunReport {
  struct Fault {
    std::string spec;
    bool fired = false;
  };

  int wait_status = 0;
  std::optional<std::uint64_t> seed;
  std::vector<Finding> findings;
  std::size_t suppressed = 0;
  std::vector<Fault> faults;
};

/// One run of a sweep.
struct ErrorPath {
  std::string fault;
  std::vector<Frame> stack;
  std::string result;  // "clean", "not reached", "crash", "hang" or the kind of a finding
  std::string detail;
  std::vector<Finding> findings;
};

inline constexpr std::string_view report_option = "report";

/// Opened before the command starts, so that a bad path wastes no run.
class ReportFile {
 public:
  /// Without the option, it writes nothing.
  static Result<ReportFile, std::string> open(const Invocation& invocation);

  Result<void, std::string> write(const RunReport& run) const;
  Result<void, std::string> write(const std::vector<ErrorPath>& sweep) const;

 private:
  Result<void, std::string> write_text(std::string_view json) const;

  std::string path_;
  Descriptor file_;
};

}  // namespace weft::cli
