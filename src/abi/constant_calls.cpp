// Names and conversions of constants. Programs and scripts match these strings, so they are the
// ones that libibverbs gives.
#include "abi/verbs_handles.hpp"

namespace weft::abi {
namespace {

template <std::size_t count>
const char* name_at(const std::array<const char*, count>& names, std::uint32_t index) {
  return index < count ? names[index] : "unknown";
}

struct Rate {
  int multiple;  // of 2.5 Gb/s
  int mbps;
};
// By ibv_rate.
constexpr Rate rates[]{{-1, -1},     {-1, -1},      {1, 2500},     {4, 10000},    {12, 30000},
                       {2, 5000},    {8, 20000},    {16, 40000},   {24, 60000},   {32, 80000},
                       {48, 120000}, {-1, 14062},   {-1, 56250},   {-1, 112500},  {-1, 168750},
                       {-1, 25781},  {-1, 103125},  {-1, 206250},  {-1, 309375},  {11, 28125},
                       {20, 53125},  {160, 425000}, {240, 637500}, {320, 850000}, {480, 1275000}};

Rate rate_at(std::uint32_t index) { return index < std::size(rates) ? rates[index] : rates[0]; }

ibv_rate rate_with(int Rate::*field, int value) {
  const Rate* const found = std::find_if(std::begin(rates), std::end(rates),
                                         [&](const Rate& rate) { return rate.*field == value; });
  return found == std::end(rates) ? IBV_RATE_MAX : static_cast<ibv_rate>(found - std::begin(rates));
}

}  // namespace

WEFT_EXPORT const char* ibv_wc_status_str(ibv_wc_status status) {
  return name_at(std::array{"success",
                            "local length error",
                            "local QP operation error",
                            "local EE context operation error",
                            "local protection error",
                            "Work Request Flushed Error",
                            "memory management operation error",
                            "bad response error",
                            "local access error",
                            "remote invalid request error",
                            "remote access error",
                            "remote operation error",
                            "transport retry counter exceeded",
                            "RNR retry counter exceeded",
                            "local RDD violation error",
                            "remote invalid RD request",
                            "aborted error",
                            "invalid EE context number",
                            "invalid EE context state",
                            "fatal error",
                            "response timeout error",
                            "general error",
                            "TM error",
                            "TM software rendezvous"},
                 verbs::raw_value(status));
}

WEFT_EXPORT const char* ibv_event_type_str(ibv_event_type event) {
  return name_at(std::array{"CQ error",
                            "local work queue catastrophic error",
                            "invalid request local work queue error",
                            "local access violation work queue error",
                            "communication established",
                            "send queue drained",
                            "path migrated",
                            "path migration request error",
                            "local catastrophic error",
                            "port active",
                            "port error",
                            "LID change",
                            "P_Key change",
                            "SM change",
                            "SRQ catastrophic error",
                            "SRQ limit reached",
                            "last WQE reached",
                            "client reregistration",
                            "GID table change",
                            "WQ fatal"},
                 verbs::raw_value(event));
}

WEFT_EXPORT const char* ibv_node_type_str(ibv_node_type node_type) {
  return name_at(std::array{"unknown", "InfiniBand channel adapter", "InfiniBand switch",
                            "InfiniBand router", "iWARP NIC", "usNIC", "usNIC UDP", "unspecified"},
                 verbs::raw_value(node_type));
}

WEFT_EXPORT const char* ibv_port_state_str(ibv_port_state port_state) {
  return name_at(
      std::array{"no state change (NOP)", "down", "init", "armed", "active", "active defer"},
      verbs::raw_value(port_state));
}

/// Private to rdma-core, whose Python bindings call it.
WEFT_EXPORT const char* ibv_wr_opcode_str(ibv_wr_opcode opcode) {
  return name_at(
      std::array{"rdma-write", "rdma-write-with-imm", "send", "send-with-imm", "rdma-read",
                 "atomic-cmp-and-swp", "atomic-fetch-and-add", "local-inv", "bind-mw",
                 "send-with-inv", "tso", "driver1", "unknown", "unknown", "flush", "atomic-write"},
      verbs::raw_value(opcode));
}

WEFT_EXPORT int ibv_rate_to_mult(ibv_rate rate) { return rate_at(verbs::raw_value(rate)).multiple; }
WEFT_EXPORT int ibv_rate_to_mbps(ibv_rate rate) { return rate_at(verbs::raw_value(rate)).mbps; }
WEFT_EXPORT ibv_rate mult_to_ibv_rate(int mult) { return rate_with(&Rate::multiple, mult); }
WEFT_EXPORT ibv_rate mbps_to_ibv_rate(int mbps) { return rate_with(&Rate::mbps, mbps); }

}  // namespace weft::abi
