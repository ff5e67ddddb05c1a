// The names by which the processes of a host share UDP port 4791.
//
// A packet names its process only by the slot in a QP number or a CM id. So a process that may use
// the network has each of its slots to itself on the whole host, not only on its fabric. That claim
// is its lane.
#pragma once

#include "fabric/names.hpp"

namespace weft::fabric {

/// The port belongs to the host, not to a fabric. No fabric can have this name.
inline Names host_names() { return Names(":roce"); }

/// The datagram socket of this name is the claim on a lane, and its owner's mailbox.
inline std::string lane_name(wire::Slot slot) { return host_names().of("lane", slot); }

}  // namespace weft::fabric
