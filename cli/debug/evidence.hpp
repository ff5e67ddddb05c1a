// What the processes of a sweep's run leave behind when they crash.
#pragma once

#include <vector>

#include "debug/run_folder.hpp"
#include "debug/sanitizer_log.hpp"
#include "loader.hpp"

namespace weft::cli {

struct Evidence {
  struct Death {
    int signal;
    std::uint64_t pid;    // zero if unknown
    std::string program;  // empty if unknown
  };

  std::vector<Death> deaths;
  std::vector<SanitizerReport> reports;
  std::string logs;  // the text of those reports
};

class EvidenceFolder {
 public:
  static Result<EvidenceFolder, std::string> create();

  /// Under these a command loads cli/witness/, and its sanitizers report to this folder.
  std::vector<Assignment> variables() const;
  Evidence collect() const;

 private:
  std::string witness_;
  std::unique_ptr<RunFolder> folder_;
};

}  // namespace weft::cli
