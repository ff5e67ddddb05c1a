// Keeps text that Weft did not write from driving a terminal or forging a line of a log. It needs
// only the standard library, because the programs of cli/tools/ link nothing of src/.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace weft {

/// The bytes of the first character of `raw`, which is not empty. Zero if that is a control
/// character, or not well-formed UTF-8.
constexpr std::size_t printable_length(std::string_view raw) {
  const auto lead = static_cast<unsigned char>(raw[0]);
  if (lead < 0x80) return lead >= ' ' && lead <= '~' ? 1 : 0;
  const std::size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC0 || lead >= 0xF8 || raw.size() < length) return 0;
  char32_t point = lead & (0x7F >> length);
  for (const char next : raw.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    point = point << 6 | (next & 0x3F);
  }
  // Anything less is overlong, or one of the C1 controls.
  const char32_t least = length == 4 ? 0x1'0000 : length == 3 ? 0x800 : 0xA0;
  const bool surrogate = point >= 0xD800 && point <= 0xDFFF;
  return point >= least && point <= 0x10'FFFF && !surrogate ? length : 0;
}

/// Spells each byte of a control character, or of anything that is not UTF-8, as in \x1b, unless it
/// is in `kept`. Applying it twice changes nothing more.
inline std::string printable(std::string_view raw, std::string_view kept = "") {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string shown;
  while (!raw.empty()) {
    const std::size_t length = kept.find(raw[0]) != kept.npos ? 1 : printable_length(raw);
    const auto byte = static_cast<unsigned char>(raw[0]);
    if (length == 0) shown.append({'\\', 'x', digits[byte >> 4], digits[byte & 0xF]});
    shown.append(raw.substr(0, length));
    raw.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return shown;
}

}  // namespace weft
