// Runs part of a check in a child process, since seccomp may answer a call by killing the caller.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"

namespace weft::cli::doctor {

/// What was found, or why not.
using Outcome = Result<std::string, std::string>;

/// A failure that reads "`call`: what `error` means".
Failure<std::string> call_failed(std::string_view call, int error = errno);

class Probe {
 public:
  /// Starts `body` in a child. The outcome's text is what the child wrote to its standard output
  /// and what `body` returned; if `body` calls exec, the exit status decides on success.
  explicit Probe(const std::function<Outcome()>& body);
  Probe(const Probe&) = delete;
  /// Kills the child unless it has finished.
  ~Probe();

  /// Negative if there is no child.
  pid_t pid() const { return pid_; }

  /// Waits for the child, which gets a limited time. Call it once.
  Outcome finish();

 private:
  pid_t pid_ = -1;
  int start_error_ = 0;
  Descriptor output_;
};

}  // namespace weft::cli::doctor
