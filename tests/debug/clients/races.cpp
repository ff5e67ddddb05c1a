// Programs that are right only if the adapter is quick and orderly. Each gives 1 if it is not.
#include <cstring>

#include "rig.hpp"

namespace {

constexpr char rounds = 100;

SCENARIO(read_overtaken) {
  const Pair pair;
  for (char round = 1; round <= rounds; ++round) {
    pair.source.bytes[0] = round;
    post_remote(pair.client.qp, IBV_WR_RDMA_READ, pair.source.part(64, 64), pair.target.bytes,
                pair.target.mr->rkey);
    pair.write(fixed ? IBV_SEND_SIGNALED | IBV_SEND_FENCE : IBV_SEND_SIGNALED);
    require(succeeds(pair.client.cq));
    require(succeeds(pair.client.cq));
    if (pair.source.bytes[64] != round - 1) return 1;
  }
  return 0;
}

SCENARIO(told_by_another_connection) {
  const Pair data;
  const Pair control;
  for (char round = 1; round <= rounds; ++round) {
    post_receive(control.server.qp, control.target.part(0, 8));
    data.source.bytes[0] = round;
    data.write();
    if (fixed) require(succeeds(data.client.cq));
    post_send(control.client.qp, control.source.part(0, 8));
    require(succeeds(control.server.cq));
    if (data.target.bytes[0] != round) return 1;
    require(succeeds(control.client.cq) && (fixed || succeeds(data.client.cq)));
  }
  return 0;
}

SCENARIO(cleared_under_a_write) {
  const Pair pair;
  pair.source.bytes[0] = 1;
  for (char round = 1; round <= rounds; ++round) {
    pair.write();
    if (fixed) require(succeeds(pair.client.cq));
    pair.target.bytes[0] = 0;
    if (!fixed) require(succeeds(pair.client.cq));
    if (pair.target.bytes[0] != 0) return 1;
  }
  return 0;
}

SCENARIO(one_buffer_for_all_sends) {
  const Pair pair;
  for (char round = 1; round <= rounds; ++round) {
    post_receive(pair.server.qp, pair.target.part(0, 8));
    pair.source.bytes[0] = round;
    post_send(pair.client.qp, pair.source.part(0, 8));
    if (fixed) require(succeeds(pair.client.cq));
    pair.source.bytes[0] = 0;
    require(succeeds(pair.server.cq) && (fixed || succeeds(pair.client.cq)));
    if (pair.target.bytes[0] != round) return 1;
  }
  return 0;
}

// No mistake: a program may empty its CQ once when it hears of the end.
SCENARIO(completion_before_a_disconnection) {
  for (int round = 0; round < 10; ++round) {
    const Pair pair;
    ibv_wc wc{};
    require(ibv_poll_cq(pair.server.cq, 1, &wc) == 0);
    post_receive(pair.server.qp, pair.target.part(0, 8));
    post_send(pair.client.qp, pair.source.part(0, 8));
    require(succeeds(pair.client.cq) && rdma_disconnect(pair.client.id) == 0);
    rdma_ack_cm_event(next_event(pair.server_channel, RDMA_CM_EVENT_DISCONNECTED));
    if (ibv_poll_cq(pair.server.cq, 1, &wc) != 1 || wc.status != IBV_WC_SUCCESS) return 1;
  }
  return 0;
}

SCENARIO(opcode_of_a_failed_completion) {
  const Pair pair;
  constexpr std::uint64_t a_receive = 7;
  post_receive(pair.server.qp, pair.target.part(0, 8), a_receive);
  ibv_qp_attr failed{.qp_state = IBV_QPS_ERR};
  require(ibv_modify_qp(pair.server.qp, &failed, IBV_QP_STATE) == 0);
  const ibv_wc wc = next_completion(pair.server.cq);
  return (fixed ? wc.wr_id == a_receive : wc.opcode == IBV_WC_RECV) ? 0 : 1;
}

}  // namespace
