// Small operations on text.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace weft::cli {

std::string join(const std::vector<std::string>& pieces, std::string_view separator);

/// Breaks a paragraph into lines of at most `width` characters.
std::string wrap(std::string_view paragraph, std::size_t width);

/// One word to a POSIX shell, whatever `word` holds.
std::string shell_quoted(std::string_view word);

/// How many insertions, deletions, replacements and swaps of neighbours turn one into the other.
std::size_t edit_distance(std::string_view from, std::string_view to);

}  // namespace weft::cli
