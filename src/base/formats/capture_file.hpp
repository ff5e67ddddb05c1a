// The pcapng file of --capture, which any number of processes append to.
#pragma once

#include <span>
#include <string>

#include "base/descriptor.hpp"

namespace weft {

class CaptureFile {
 public:
  enum class Opening {
    append,
    replace,  // unless a process is still writing to it, whose packets are then kept
  };

  /// By the rules of open_private(). The error is a sentence.
  static Result<CaptureFile, std::string> open(const std::string& path, Opening opening);

  /// Queues an Ethernet frame with the present time.
  void add(std::span<const std::byte> frame, std::string_view comment = {});
  /// One write of whole blocks, so that the file is valid whenever a process dies.
  Status flush();

  // A packet between two processes with the same file must be in it once. So each says by a mark
  // what it records itself. Marks are locks on the file, and go with their process.
  void set_mark(std::uint64_t key, bool present) const;
  bool has_foreign_mark(std::uint64_t key) const;

 private:
  void add_block(std::uint32_t type, std::initializer_list<std::uint32_t> fields,
                 std::span<const std::byte> data = {}, std::string_view comment = {});

  Descriptor file_;
  std::string blocks_;
};

}  // namespace weft
