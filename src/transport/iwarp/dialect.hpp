#pragma once

#include "verbs/dialect.hpp"
#include "verbs/names.hpp"
#include "verbs/newer_names.hpp"

namespace weft::transport::iwarp {

inline constexpr verbs::Dialect dialect{
    .name = "iWARP",
    .node_type = IBV_NODE_RNIC,
    .transport_type = IBV_TRANSPORT_IWARP,
    .has_packets = false,
    .queue_pair_types = 1U << IBV_QPT_RC,
    .opcodes = ~(1U << IBV_WR_SEND_WITH_IMM | 1U << verbs::wr_atomic_write),
    .read_sges = 1};

}  // namespace weft::transport::iwarp
