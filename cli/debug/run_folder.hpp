// Where the processes of one run leave things for `weft`.
#pragma once

#include <memory>
#include <string>

#include "base/pinned.hpp"
#include "base/result.hpp"

namespace weft::cli {

/// A temporary folder that nobody else can list. A process of the run may change its user and must
/// still write there, so what admits it is a secret name, which it has from its environment.
class RunFolder : Pinned {
 public:
  static Result<std::unique_ptr<RunFolder>, std::string> create();
  explicit RunFolder(std::string folder);
  /// Removes all that is in it.
  ~RunFolder();

  /// Nothing has this name at first.
  const std::string& secret_path() const { return secret_path_; }
  /// For a failure to make something in it.
  Failure<std::string> refuse(int error) const;

 private:
  std::string folder_;
  std::string secret_path_;
};

}  // namespace weft::cli
