// weft bridge sdp
// Links: sdp_bridge
#include "protocols/sdp_bridge/relay.hpp"
#include "support/bridge.hpp"

weft::Result<int, weft::tool::Complaint> weft::tool::run(const Arguments& arguments) {
  return run_bridge(arguments, sdp::bridge_protocol());
}
