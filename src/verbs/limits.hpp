// The limits that the device reports and enforces.
#pragma once

#include <cstdint>

#include "wire/numbers.hpp"

namespace weft::verbs::limits {

/// For one process.
inline constexpr std::uint32_t slots = 7;
inline constexpr std::uint32_t queue_pairs = slots * wire::qps_per_slot;
inline constexpr std::uint32_t shared_receive_queues = wire::qps_per_slot;
inline constexpr std::uint32_t requests_per_queue = 32'768;
inline constexpr std::uint32_t sges = 30;
inline constexpr std::uint32_t inline_bytes = 1024;
inline constexpr std::uint32_t cq_entries = 4U << 20;
inline constexpr std::uint32_t read_depth = 16;
inline constexpr std::uint32_t completion_vectors = 8;
inline constexpr std::uint32_t device_memory_bytes = 1U << 20;
inline constexpr std::uint32_t multicast_groups = 256;
inline constexpr std::uint32_t qps_per_group = 256;
inline constexpr std::uint32_t gids = 32;
/// How late an ACK may be, as a timeout code: 134 ms.
inline constexpr std::uint8_t ack_delay = 15;
/// Of each other kind: domains, regions, windows, CQs, address handles.
inline constexpr std::uint32_t objects = 1U << 20;

}  // namespace weft::verbs::limits
