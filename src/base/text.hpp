// Formatting and cutting text. Only text.cpp compiles fmt's implementation; everyone else pays for
// its core header.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/printable.hpp"

namespace weft {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

template <class Checked>
fmt::string_view pattern_of(const Checked& pattern) {
#if FMT_VERSION >= 100000
  return pattern.get();
#else
  return pattern;
#endif
}

template <class... Args>
std::string text(fmt::format_string<Args...> pattern, Args&&... arguments) {
  return format_arguments(pattern_of(pattern), fmt::make_format_args(arguments...));
}

inline std::string_view trimmed(std::string_view words) {
  constexpr std::string_view blanks = " \t\r\n";
  words.remove_prefix(std::min(words.find_first_not_of(blanks), words.size()));
  return words.substr(0, words.find_last_not_of(blanks) + 1);
}

/// Removes and returns what comes before the first of the separators.
inline std::string_view take_until(std::string_view& rest, std::string_view separators) {
  const std::string_view piece = rest.substr(0, rest.find_first_of(separators));
  rest.remove_prefix(std::min(piece.size() + 1, rest.size()));
  return piece;
}

/// The pieces between any of `separators`, without the empty ones.
std::vector<std::string> split(std::string_view list, std::string_view separators);

/// What parts the entries of a list that a user types.
inline constexpr std::string_view commas_and_blanks = ", \t\r\n";

/// What `strerror` says, without its shared buffer.
std::string errno_text(int posix);

}  // namespace weft
