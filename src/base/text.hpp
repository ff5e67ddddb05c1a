// Formatting. Only text.cpp compiles fmt's implementation; everyone else pays for its core header.
#pragma once

#include <fmt/core.h>

#include <string>

#include "base/printable.hpp"

namespace weft {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string text(fmt::format_string<Args...> pattern, Args&&... arguments) {
  return format_arguments(pattern, fmt::make_format_args(arguments...));
}

/// What `strerror` says, without its shared buffer.
std::string errno_text(int posix);

}  // namespace weft
