// The file of --suppressions.
#pragma once

#include "base/formats/finding.hpp"
#include "base/result.hpp"

namespace weft {

/// Lines of KIND:PATTERN. A finding is silenced if the pattern occurs in the function, the source
/// file or the module of any of its frames, or ends that frame's FILE:LINE.
class Suppressions {
 public:
  /// An empty path gives none. The error names the line at fault.
  static Result<Suppressions, std::string> load(const std::string& path);

  bool silence(const Finding& finding) const;
  /// As in "rules:3: 'leak:setup'", for each that has silenced nothing.
  std::vector<std::string> unused() const;

 private:
  struct Rule {
    std::string kind;
    /// With what may be a comment at its end, and without. A file's name can hold " #" too.
    std::array<std::string, 2> patterns;
    std::string origin;
    mutable bool used = false;
  };
  std::vector<Rule> rules_;
};

}  // namespace weft
