// What `weft bridge nfs` does with each client.
#pragma once

#include "protocols/bridge/bridge.hpp"

namespace weft::rpcrdma {

/// Which TCP clients may reach an RDMA server that is not a bridge. Linux's takes every RDMA call
/// for one from a privileged port.
enum class ClientPorts : std::uint8_t { privileged, any };

bridge::Protocol bridge_protocol(ClientPorts allowed);

}  // namespace weft::rpcrdma
