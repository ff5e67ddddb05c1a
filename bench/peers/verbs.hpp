// The verbs objects that the peers share, on the standard calls alone.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "measure.hpp"

namespace weft::bench {

inline constexpr std::uint32_t depth = 64;
inline constexpr std::uint32_t message_size = 8;
inline constexpr std::uint8_t read_depth = 16;
inline constexpr unsigned remote_access = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

/// A context, a protection domain and a region. Everything lasts until the process ends.
class Domain {
 public:
  static constexpr std::size_t page = 4096;
  static constexpr std::size_t pages = 64;

  Domain() {
    ibv_device** const devices = ibv_get_device_list(nullptr);
    require(devices != nullptr && devices[0] != nullptr, "ibv_get_device_list");
    context_ = ibv_open_device(devices[0]);
    require(context_ != nullptr, "ibv_open_device");
    pd_ = ibv_alloc_pd(context_);
    require(pd_ != nullptr, "ibv_alloc_pd");
    memory_ = std::aligned_alloc(page, pages * page);
    add_region(pages * page);
  }

  bool is_iwarp() const { return context_->device->transport_type == IBV_TRANSPORT_IWARP; }

  /// Registers the start of the memory once more. Later requests use the new region.
  void add_region(std::size_t size) {
    region_ = ibv_reg_mr(pd_, memory_, size, remote_access | IBV_ACCESS_LOCAL_WRITE);
    require(region_ != nullptr, "ibv_reg_mr");
  }
  ibv_sge word(std::size_t offset = 0) const {
    return {reinterpret_cast<std::uintptr_t>(memory_) + offset, message_size, region_->lkey};
  }
  std::uint32_t remote_key() const { return region_->rkey; }

  ibv_cq* make_cq() const {
    ibv_cq* const cq = ibv_create_cq(context_, 4 * depth, nullptr, nullptr, 0);
    require(cq != nullptr, "ibv_create_cq");
    return cq;
  }

  /// `operations` are those that ibv_wr_* is to post.
  ibv_qp* make_qp(ibv_cq* cq, std::uint32_t inline_size = 0, std::uint64_t operations = 0) const {
    ibv_qp_init_attr_ex shape{
        .send_cq = cq,
        .recv_cq = cq,
        .cap = {depth, depth, 1, 1, inline_size},
        .qp_type = IBV_QPT_RC,
        .comp_mask =
            IBV_QP_INIT_ATTR_PD | (operations != 0 ? unsigned{IBV_QP_INIT_ATTR_SEND_OPS_FLAGS} : 0),
        .pd = pd_,
        .send_ops_flags = operations};
    ibv_qp* const qp = ibv_create_qp_ex(context_, &shape);
    require(qp != nullptr, "ibv_create_qp");
    return qp;
  }

 private:
  ibv_context* context_ = nullptr;
  ibv_pd* pd_ = nullptr;
  void* memory_ = nullptr;
  ibv_mr* region_ = nullptr;
};

/// Takes `qp` from RESET to RTS, towards a queue pair on this host. Not for iWARP.
inline void bring_up(ibv_qp* qp, std::uint32_t peer) {
  ibv_qp_attr wanted{.path_mtu = IBV_MTU_1024,
                     .dest_qp_num = peer,
                     .qp_access_flags = remote_access,
                     .ah_attr = {.grh = {.hop_limit = 1}, .is_global = 1, .port_num = 1},
                     .max_rd_atomic = read_depth,
                     .max_dest_rd_atomic = read_depth,
                     .min_rnr_timer = 1,
                     .port_num = 1,
                     .timeout = 18,
                     .retry_cnt = 7,
                     .rnr_retry = 7};
  require(ibv_query_gid(qp->context, 1, 0, &wanted.ah_attr.grh.dgid) == 0, "ibv_query_gid");
  const auto move = [&](ibv_qp_state state, int mask) {
    wanted.qp_state = state;
    require(ibv_modify_qp(qp, &wanted, IBV_QP_STATE | mask) == 0, "ibv_modify_qp");
  };
  move(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  move(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  move(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC);
}

inline void post_receives(ibv_qp* qp, ibv_sge piece, std::uint32_t count) {
  ibv_recv_wr request{0, nullptr, &piece, 1};
  ibv_recv_wr* refused = nullptr;
  while (count-- > 0) require(ibv_post_recv(qp, &request, &refused) == 0, "ibv_post_recv");
}

}  // namespace weft::bench
