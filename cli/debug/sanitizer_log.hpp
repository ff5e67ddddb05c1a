// The reports in what GCC's and LLVM's sanitizers print.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::cli {

struct SanitizerReport {
  /// From the gravest. A program usually goes on after a race or undefined behaviour.
  enum Kind { fatal, survivable, leak };

  Kind kind;
  std::string summary;
  /// The same in every run that makes the same mistake.
  std::string signature;
};

/// The last may have been cut short.
std::vector<SanitizerReport> reports_in(std::string_view log);

}  // namespace weft::cli
