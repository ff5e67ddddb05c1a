#define FMT_HEADER_ONLY
#include "base/text.hpp"

#include <fmt/format.h>

#include <array>
#include <cstring>

namespace weft {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::vector<std::string> split(std::string_view list, std::string_view separators) {
  std::vector<std::string> pieces;
  while (!list.empty()) {
    const std::string_view piece = take_until(list, separators);
    if (!piece.empty()) pieces.emplace_back(piece);
  }
  return pieces;
}

std::string errno_text(int posix) {
  std::array<char, 128> buffer{};
  return strerror_r(posix, buffer.data(), buffer.size());
}

}  // namespace weft
