// weft bridge sdp
#pragma once

#include "protocols/bridge/bridge.hpp"

namespace weft::sdp {

bridge::Protocol bridge_protocol();

}  // namespace weft::sdp
