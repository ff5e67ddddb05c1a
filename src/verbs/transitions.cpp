#include "verbs/transitions.hpp"

#include <algorithm>
#include <bit>

#include "inspect/explain.hpp"
#include "verbs/keys.hpp"
#include "verbs/names.hpp"

namespace weft::verbs {
namespace {

using inspect::refuse;

// Sets of queue pair types.
constexpr int ud = 1 << IBV_QPT_UD;
constexpr int uc = 1 << IBV_QPT_UC;
constexpr int rc = 1 << IBV_QPT_RC;
constexpr int xrc_send = 1 << IBV_QPT_XRC_SEND;
constexpr int xrc_recv = 1 << IBV_QPT_XRC_RECV;
constexpr int connected = uc | rc | xrc_send | xrc_recv;
constexpr int all = connected | ud;
constexpr int requesters = rc | xrc_send;
constexpr int responders = rc | xrc_recv;

// Sets of attributes.
constexpr int place = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
constexpr int peer = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
constexpr int responding = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
constexpr int retrying =
    IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
constexpr int live = IBV_QP_ACCESS_FLAGS | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE;

/// The rows that match a transition and a type add up. With none, there is no such transition.
struct Rule {
  int from;  // a set of states
  ibv_qp_state to;
  int types;
  int required;
  int optional;
};

constexpr int reset = 1 << IBV_QPS_RESET;
constexpr int init = 1 << IBV_QPS_INIT;
constexpr int rtr = 1 << IBV_QPS_RTR;
constexpr int rts = 1 << IBV_QPS_RTS;
constexpr int sqd = 1 << IBV_QPS_SQD;
constexpr int sqe = 1 << IBV_QPS_SQE;
constexpr int any_state = ~0;

constexpr Rule rules[]{
    {any_state, IBV_QPS_RESET, all, 0, 0},
    {any_state & ~reset, IBV_QPS_ERR, all, 0, 0},
    {reset, IBV_QPS_INIT, ud, place | IBV_QP_QKEY, 0},
    {reset, IBV_QPS_INIT, connected, place | IBV_QP_ACCESS_FLAGS, 0},
    {init, IBV_QPS_INIT, ud, 0, place | IBV_QP_QKEY},
    {init, IBV_QPS_INIT, connected, 0, place | IBV_QP_ACCESS_FLAGS},
    {init, IBV_QPS_RTR, ud, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {init, IBV_QPS_RTR, connected, peer, IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS | IBV_QP_ALT_PATH},
    {init, IBV_QPS_RTR, responders, responding, 0},
    {rtr, IBV_QPS_RTS, all, IBV_QP_SQ_PSN, 0},
    {rtr, IBV_QPS_RTS, requesters, retrying, 0},
    {rtr, IBV_QPS_RTS, xrc_recv, IBV_QP_TIMEOUT, 0},
    {rtr | rts | sqd | sqe, IBV_QPS_RTS, ud, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY},
    {rtr | rts | sqd, IBV_QPS_RTS, connected, 0, IBV_QP_CUR_STATE | live},
    {rtr | rts | sqd, IBV_QPS_RTS, responders, 0, IBV_QP_MIN_RNR_TIMER},
    {sqe, IBV_QPS_RTS, uc, 0, IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS},
    {rts, IBV_QPS_SQD, all, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY},
    {sqd, IBV_QPS_SQD, ud, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {sqd, IBV_QPS_SQD, connected, 0, IBV_QP_PKEY_INDEX | IBV_QP_AV | live},
    {sqd, IBV_QPS_SQD, requesters, 0, IBV_QP_PORT | retrying},
    {sqd, IBV_QPS_SQD, responders, 0, IBV_QP_PORT | IBV_QP_TIMEOUT | responding},
};

Status check_mask(ibv_qp_type type, wire::Qpn number, ibv_qp_state from, ibv_qp_state to,
                  int mask) {
  bool exists = false;
  int required = 0;
  int allowed = IBV_QP_STATE;
  for (const Rule& rule : rules) {
    if ((rule.from >> from & 1) == 0 || rule.to != to || (rule.types >> type & 1) == 0) continue;
    exists = true;
    required |= rule.required;
    allowed |= rule.required | rule.optional;
  }
  if (!exists) {
    return refuse(EINVAL,
                  "ibv_modify_qp: QP {:#x} cannot go from {} to {}; the way up is RESET, INIT, "
                  "RTR, RTS",
                  number.value, name_of(from), name_of(to));
  }
  const int missing = required & ~mask;
  const int surplus = mask & ~allowed;
  if (missing == 0 && surplus == 0) return {};
  return refuse(EINVAL, "ibv_modify_qp: to take QP {:#x} from {} to {}, the mask {}{}{}{}{}",
                number.value, name_of(from), name_of(to), missing != 0 ? "lacks " : "",
                names_of_attributes(missing), missing != 0 && surplus != 0 ? ", and " : "",
                surplus != 0 ? "must not have " : "", names_of_attributes(surplus));
}

Status check_values(const ibv_qp_attr& wanted, int mask, const Port& port) {
  struct Bound {
    int attribute;
    const char* name;
    std::uint32_t value, lowest, highest;
  };
  const Bound bounds[]{
      {IBV_QP_PORT, "port_num", wanted.port_num, port_number, port_number},
      {IBV_QP_PKEY_INDEX, "pkey_index", wanted.pkey_index, 0, 0},
      {IBV_QP_PATH_MTU, "path_mtu", raw_value(wanted.path_mtu), IBV_MTU_256, IBV_MTU_4096},
      {IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", wanted.max_rd_atomic, 0, limits::read_depth},
      {IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", wanted.max_dest_rd_atomic, 0,
       limits::read_depth},
      {IBV_QP_DEST_QPN, "dest_qp_num", wanted.dest_qp_num, 0, wire::mask24},
  };
  for (const Bound& bound : bounds) {
    if ((mask & bound.attribute) == 0) continue;
    if (bound.value < bound.lowest || bound.value > bound.highest) {
      return refuse(EINVAL, "ibv_modify_qp: {} is {}; it must be from {} to {}", bound.name,
                    bound.value, bound.lowest, bound.highest);
    }
  }
  if ((mask & IBV_QP_ALT_PATH) != 0 || ((mask & IBV_QP_PATH_MIG_STATE) != 0 &&
                                        raw_value(wanted.path_mig_state) != IBV_MIG_MIGRATED)) {
    return refuse(EOPNOTSUPP, "ibv_modify_qp: the device has no alternate paths");
  }
  if ((mask & IBV_QP_AV) != 0) WEFT_CHECK(port.route_for(wanted.ah_attr, "ibv_modify_qp"));
  return {};
}

// Linux checks none of these, and mlx5 stores as many bits as the specification gives them.
void keep_low_bits(ibv_qp_attr& attributes) {
  const auto cut = [](const char* name, std::uint8_t& value, std::uint8_t highest) {
    if (value <= highest) return;
    inspect::explain("ibv_modify_qp: {} is {}, above its limit of {}; as on mlx5, it counts as {}",
                     name, value, highest, value & highest);
    value &= highest;
  };
  cut("timeout", attributes.timeout, 31);
  cut("retry_cnt", attributes.retry_cnt, 7);
  cut("rnr_retry", attributes.rnr_retry, 7);
  cut("min_rnr_timer", attributes.min_rnr_timer, 31);
}

ibv_qp_attr merge(ibv_qp_attr next, const ibv_qp_attr& wanted, int mask) {
  const auto take = [&](int attribute, auto field) {
    if ((mask & attribute) != 0) next.*field = wanted.*field;
  };
  take(IBV_QP_ACCESS_FLAGS, &ibv_qp_attr::qp_access_flags);
  take(IBV_QP_PORT, &ibv_qp_attr::port_num);
  take(IBV_QP_QKEY, &ibv_qp_attr::qkey);
  take(IBV_QP_AV, &ibv_qp_attr::ah_attr);
  take(IBV_QP_PATH_MTU, &ibv_qp_attr::path_mtu);
  take(IBV_QP_TIMEOUT, &ibv_qp_attr::timeout);
  take(IBV_QP_RETRY_CNT, &ibv_qp_attr::retry_cnt);
  take(IBV_QP_RNR_RETRY, &ibv_qp_attr::rnr_retry);
  take(IBV_QP_RQ_PSN, &ibv_qp_attr::rq_psn);
  take(IBV_QP_SQ_PSN, &ibv_qp_attr::sq_psn);
  take(IBV_QP_MAX_QP_RD_ATOMIC, &ibv_qp_attr::max_rd_atomic);
  take(IBV_QP_MAX_DEST_RD_ATOMIC, &ibv_qp_attr::max_dest_rd_atomic);
  take(IBV_QP_MIN_RNR_TIMER, &ibv_qp_attr::min_rnr_timer);
  take(IBV_QP_DEST_QPN, &ibv_qp_attr::dest_qp_num);
  take(IBV_QP_EN_SQD_ASYNC_NOTIFY, &ibv_qp_attr::en_sqd_async_notify);
  keep_low_bits(next);
  // The kernel masks these without complaint.
  next.rq_psn &= wire::mask24;
  next.sq_psn &= wire::mask24;
  // mlx5 and rxe keep a depth as its logarithm, so a peer that was told 3 may ask for 4.
  for (std::uint8_t* const depth : {&next.max_rd_atomic, &next.max_dest_rd_atomic})
    *depth = *depth == 0 ? 0 : std::bit_ceil(*depth);
  return next;
}

// Paths, PSNs and retries mean nothing on iWARP, and its adapters ignore them.
Result<ibv_qp_attr> plan_for_stream(wire::Qpn number, ibv_qp_attr next, ibv_qp_state to) {
  const ibv_qp_state from = std::exchange(next.qp_state, to);
  if (to == IBV_QPS_RESET) return ibv_qp_attr{};
  // To iWARP, SQD means closing.
  if (to == IBV_QPS_SQD && from >= IBV_QPS_RTS) next.qp_state = IBV_QPS_ERR;
  if (to == from || next.qp_state == IBV_QPS_ERR || std::max(from, to) <= IBV_QPS_RTR) return next;
  return refuse(EINVAL,
                "ibv_modify_qp: QP {:#x} cannot go from {} to {}. On iWARP only rdma_connect and "
                "rdma_accept make a connection; perftest needs -R",
                number.value, name_of(from), name_of(to));
}

}  // namespace

Result<ibv_qp_attr> plan_transition(ibv_qp_type type, wire::Qpn number, const ibv_qp_attr& current,
                                    const ibv_qp_attr& wanted, int mask, const Port& port) {
  if ((mask & IBV_QP_RATE_LIMIT) != 0) {
    return refuse(EOPNOTSUPP, "ibv_modify_qp: the device has no rate limits");
  }
  const std::uint32_t target =
      (mask & IBV_QP_STATE) != 0 ? raw_value(wanted.qp_state) : std::uint32_t{current.qp_state};
  if (target > IBV_QPS_ERR) return refuse(EINVAL, "ibv_modify_qp: {} is not a state", target);
  const auto to = static_cast<ibv_qp_state>(target);
  if (!port.dialect.has_packets) return plan_for_stream(number, current, to);
  WEFT_CHECK(check_mask(type, number, current.qp_state, to, mask));
  if ((mask & IBV_QP_CUR_STATE) != 0 && raw_value(wanted.cur_qp_state) != current.qp_state) {
    return refuse(EINVAL, "ibv_modify_qp: cur_qp_state is wrong; QP {:#x} is in {}", number.value,
                  name_of(current.qp_state));
  }
  WEFT_CHECK(check_values(wanted, mask, port));

  ibv_qp_attr next = to == IBV_QPS_RESET ? ibv_qp_attr{} : merge(current, wanted, mask);
  next.qp_state = to;
  if (to != IBV_QPS_SQD) next.en_sqd_async_notify = 0;
  return next;
}

}  // namespace weft::verbs
