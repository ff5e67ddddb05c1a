// The grammar of --devices and --device-names.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace weft {

inline constexpr std::size_t most_devices = 16;

struct DeviceSpec {
  /// One for each interface that has an address.
  bool each = false;
  /// One for each entry, where an empty one stands for the host's main interface. With no entries
  /// there is one on that for each name.
  std::vector<std::string> interfaces;
  /// Those of the devices in turn, or one pattern in which %d stands for the device's number.
  std::vector<std::string> names;

  // These two say what would have been accepted.
  Result<void, std::string> parse_devices(std::string_view value);
  Result<void, std::string> parse_names(std::string_view value);

  /// Unless `each` leaves it to the host.
  std::size_t count() const;
  /// The error is a sentence, and says that there are too few.
  Result<std::vector<std::string>, std::string> names_for(std::size_t devices) const;
};

}  // namespace weft
