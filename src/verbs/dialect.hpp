// What a transport says about itself. The defaults are InfiniBand's, which has everything.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "verbs/limits.hpp"

namespace weft::verbs {

struct Dialect {
  const char* name = "InfiniBand";
  ibv_node_type node_type = IBV_NODE_CA;
  ibv_transport_type transport_type = IBV_TRANSPORT_IB;
  /// Packets that name a queue pair, with their paths, NAKs and management datagrams. Without them
  /// a connection is a stream, which only the connection manager can give to a queue pair.
  bool has_packets = true;
  /// A bit for each ibv_qp_type. Address handles and multicast come with UD.
  std::uint32_t queue_pair_types = UINT32_MAX;
  /// A bit for each ibv_wr_opcode.
  std::uint32_t opcodes = UINT32_MAX;
  std::uint32_t read_sges = limits::sges;

  constexpr bool has(ibv_qp_type type) const { return (queue_pair_types >> type & 1) != 0; }
};

}  // namespace weft::verbs
