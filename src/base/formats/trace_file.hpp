// The file of --trace-file: Chrome's trace format, as an array that any number of processes append
// to. Perfetto also reads it while it lacks its closing bracket.
#pragma once

#include "base/formats/private_file.hpp"

namespace weft {

/// By the rules of open_private(). One that is empty, or is to be `replaced`, gets its first line.
/// The error is a sentence.
Result<Descriptor, std::string> open_trace_file(const std::string& path, bool replaced);
/// Makes it whole JSON.
void close_trace_file(const Descriptor& file);

/// With its quotes. A byte that is no UTF-8 is spelt as in messages.
std::string json_string(std::string_view words);

}  // namespace weft
