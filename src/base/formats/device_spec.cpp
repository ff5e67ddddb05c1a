#include "base/formats/device_spec.hpp"

#include <algorithm>

#include "base/formats/fault_spec.hpp"
#include "base/text.hpp"

namespace weft {
namespace {

constexpr std::string_view number_mark = "%d";
constexpr std::size_t longest_device_name = 63;     // as in Linux
constexpr std::size_t longest_interface_name = 15;  // likewise

bool is_pattern(const std::vector<std::string>& names) {
  return names.size() == 1 && names[0].find(number_mark) != std::string::npos;
}

std::string numbered(std::string pattern, std::size_t number) {
  return pattern.replace(pattern.find(number_mark), number_mark.size(), std::to_string(number));
}

/// It becomes the name of a folder.
bool is_device_name(const std::string& name) {
  constexpr std::string_view allowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
  return name.size() <= longest_device_name && name[0] != '.' &&
         name.find_first_not_of(allowed) == name.npos;
}

}  // namespace

Result<void, std::string> DeviceSpec::parse_devices(std::string_view value) {
  interfaces = split(value, commas_and_blanks);
  each = interfaces.size() == 1 && interfaces[0] == "each";
  const std::optional<std::uint64_t> number =
      interfaces.size() == 1 ? parse_number(interfaces[0]) : std::nullopt;
  const auto is_too_long = [](const auto& name) { return name.size() > longest_interface_name; };
  if (number == 0U || number.value_or(interfaces.size()) > most_devices ||
      std::ranges::any_of(interfaces, is_too_long)) {
    return fail(text("a number from 1 to {0}, each, or up to {0} interfaces as in eth0,eth1",
                     most_devices));
  }
  if (each || number) interfaces.assign(number.value_or(0), "");
  return {};
}

Result<void, std::string> DeviceSpec::parse_names(std::string_view value) {
  names = split(value, commas_and_blanks);
  const auto is_unique = [this](const auto& name) { return std::ranges::count(names, name) == 1; };
  if (is_pattern(names) ? is_device_name(numbered(names[0], most_devices - 1))
                        : !names.empty() && names.size() <= most_devices &&
                              std::ranges::all_of(names, is_device_name) &&
                              std::ranges::all_of(names, is_unique)) {
    return {};
  }
  return fail(
      text("a pattern such as mlx5_%d, or up to {} different names of at most {} letters, digits, "
           "'-', '_' or '.'",
           most_devices, longest_device_name));
}

std::size_t DeviceSpec::count() const {
  return interfaces.empty() ? names.size() : interfaces.size();
}

Result<std::vector<std::string>, std::string> DeviceSpec::names_for(std::size_t devices) const {
  if (!is_pattern(names) && names.size() < devices) {
    return fail(
        text("there are {} devices, and WEFT_DEVICE_NAMES names only {}; give more, or a "
             "pattern such as mlx5_%d",
             devices, names.size()));
  }
  std::vector<std::string> given(devices);
  for (std::size_t index = 0; index < devices; ++index)
    given[index] = is_pattern(names) ? numbered(names[0], index) : names[index];
  return given;
}

}  // namespace weft
