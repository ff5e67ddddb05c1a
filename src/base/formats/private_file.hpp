// The files that a user names for Weft's output. They hold payloads, keys and addresses.
#pragma once

#include <string>
#include <string_view>

#include "base/descriptor.hpp"

namespace weft {

struct FileKind {
  std::string_view name;  // as in "it holds something other than NAME"
  /// Whether a file that begins with these bytes is of this kind.
  bool (*begins)(std::string_view head);
};

/// Opens a regular file for reading and appending, which from then on only its owner can open.
/// Links are followed. One that exists must be empty or of this kind, and a refused one is left as
/// it was. The error is a clause that calls the file "it".
Result<Descriptor, std::string> open_private(const std::string& path, const FileKind& kind);

}  // namespace weft
