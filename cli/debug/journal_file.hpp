// The file in which the processes of one run leave their records.
#pragma once

#include <memory>

#include "base/descriptor.hpp"
#include "base/formats/record.hpp"
#include "debug/run_folder.hpp"

namespace weft::cli {

/// A file reaches processes in other namespaces and of other users, and outlives a crash.
class JournalFile : Pinned {
 public:
  /// Also points the environment at it.
  static Result<std::unique_ptr<JournalFile>, std::string> create();

  /// Those that have come since the last call.
  std::vector<Record> read();

 private:
  std::unique_ptr<RunFolder> folder_;
  Descriptor file_;
  std::string partial_;
};

}  // namespace weft::cli
