// A capture into a FIFO. The processes append to a file as usual, and this passes it on, so that a
// slow reader holds up nobody and one that leaves does no harm.
#pragma once

#include "base/descriptor.hpp"
#include "debug/run_folder.hpp"

namespace weft::cli {

class CaptureRelay {
 public:
  static bool is_needed_for(const std::string& path);
  /// Waits for a reader, and sets WEFT_CAPTURE.
  static Result<CaptureRelay, std::string> open(const std::string& path);

  /// Passes on what the FIFO has room for.
  void pump();
  /// Passes on the rest.
  void finish();

 private:
  std::unique_ptr<RunFolder> folder_;
  Descriptor file_;
  Descriptor fifo_;
  off_t passed_ = 0;
};

}  // namespace weft::cli
