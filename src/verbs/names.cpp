#include "verbs/names.hpp"

#include <array>

#include "base/formats/fault_spec.hpp"
#include "base/text.hpp"
#include "verbs/newer_names.hpp"

namespace weft::verbs {

std::string name_of_opcode(std::uint32_t opcode) {
  constexpr std::array names{"RDMA_WRITE",
                             "RDMA_WRITE_WITH_IMM",
                             "SEND",
                             "SEND_WITH_IMM",
                             "RDMA_READ",
                             "ATOMIC_CMP_AND_SWP",
                             "ATOMIC_FETCH_AND_ADD",
                             "LOCAL_INV",
                             "BIND_MW",
                             "SEND_WITH_INV",
                             "TSO"};
  if (opcode == wr_atomic_write) return "IBV_WR_ATOMIC_WRITE";
  return opcode < names.size() ? text("IBV_WR_{}", names[opcode]) : text("opcode {}", opcode);
}

const char* name_of(ibv_qp_state state) {
  constexpr std::array names{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR", "UNKNOWN"};
  return names[state];
}

const char* name_of(ibv_wc_status status) { return completion_status_name(status); }

const char* name_of_type(ibv_qp_type type) {
  if (type == IBV_QPT_XRC_SEND) return "XRC_SEND";
  if (type == IBV_QPT_XRC_RECV) return "XRC_RECV";
  if (type == IBV_QPT_RC) return "RC";
  return type == IBV_QPT_UC ? "UC" : "UD";
}

std::string names_of_attributes(int mask) {
  constexpr std::array names{"STATE",
                             "CUR_STATE",
                             "EN_SQD_ASYNC_NOTIFY",
                             "ACCESS_FLAGS",
                             "PKEY_INDEX",
                             "PORT",
                             "QKEY",
                             "AV",
                             "PATH_MTU",
                             "TIMEOUT",
                             "RETRY_CNT",
                             "RNR_RETRY",
                             "RQ_PSN",
                             "MAX_QP_RD_ATOMIC",
                             "ALT_PATH",
                             "MIN_RNR_TIMER",
                             "SQ_PSN",
                             "MAX_DEST_RD_ATOMIC",
                             "PATH_MIG_STATE",
                             "CAP",
                             "DEST_QPN"};
  std::string list;
  for (std::size_t bit = 0; bit < 32; ++bit) {
    if ((static_cast<std::uint32_t>(mask) >> bit & 1) == 0) continue;
    if (!list.empty()) list += ", ";
    list += bit < names.size() ? text("IBV_QP_{}", names[bit]) : text("bit {}", bit);
  }
  return list;
}

}  // namespace weft::verbs
