// A TAP interface: the kernel's end of the switch.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "weft/address.hpp"
#include "weft/plumbing/unique_fd.hpp"

namespace weft::ethernet {

struct Tap {
  /// Does not block. Each read gives one frame, and each write takes one.
  UniqueFd frames;
  std::string name;
  std::uint16_t mtu = 0;
};

/// Makes the interface, which lasts as long as the descriptor, and brings it up. Its MAC address
/// follows from `owner`, so that its neighbours' ARP caches stay right when it is made again.
///
/// An interface that exists already keeps its MAC address, and unless `mtu` is given, its MTU. If
/// it is ours and needs no change, this takes no privilege. EPERM always means a lack of that.
Result<Tap> open_tap(const std::string& name, std::optional<std::uint16_t> mtu,
                     const Address& owner);

}  // namespace weft::ethernet
