// How the processes of a host share UDP port 4791.
//
// The port has a fixed group of sockets, the lanes, and a filter in the kernel steers each packet
// to lane "slot modulo the number of lanes". A process picks its slot so that it has a lane to
// itself. Lane 0 gets the connect requests, which name no slot; whoever reads one passes it on.
#pragma once

#include "fabric/names.hpp"

namespace weft::fabric {

inline constexpr std::uint32_t lane_count = 128;
inline constexpr std::uint32_t common_lane = 0;

constexpr std::uint32_t lane_of(wire::Slot slot) {
  return static_cast<std::uint32_t>(slot) % lane_count;
}

/// The port belongs to the host, not to a fabric. No fabric can have this name.
inline Names host_names() { return Names(":roce"); }

/// The datagram socket of this name is the claim on a lane, and its owner's mailbox.
inline SlotNames lane_names() { return {host_names(), "lane"}; }
inline std::string lane_name(std::uint32_t lane) {
  return std::string(lane_names().of(wire::Slot{lane}));
}

}  // namespace weft::fabric
