// Buffers that are touched while the adapter owns them.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "rig.hpp"

namespace {

/// A connection, and memory from malloc that stays registered to the end, as a pool's does.
struct Pooled : Pair {
  explicit Pooled(std::uint32_t size)
      : block(made(std::calloc(size, 1))),
        mr(made(ibv_reg_mr(pd, block, size, int{IBV_ACCESS_LOCAL_WRITE}))),
        front{reinterpret_cast<std::uintptr_t>(block), 24, mr->lkey} {}
  ~Pooled() {
    hang_up();
    ibv_dereg_mr(mr);
  }

  void* block;
  ibv_mr* mr;
  ibv_sge front;
};

SCENARIO(send_buffer_freed) {
  const Pooled pair(24);
  post_receive(pair.server.qp, pair.target.part(0, 64));
  post_send(pair.client.qp, pair.front);
  if (fixed) require(succeeds(pair.client.cq));
  std::free(pair.block);
  return 0;
}

SCENARIO(read_target_freed_at_a_timeout) {
  const Pooled pair(1 << 20);
  post_remote(pair.client.qp, IBV_WR_RDMA_READ, pair.front, pair.target.bytes,
              pair.target.mr->rkey);
  if (fixed) {
    ibv_qp_attr failed{.qp_state = IBV_QPS_ERR};
    require(ibv_modify_qp(pair.client.qp, &failed, IBV_QP_STATE) == 0);
    next_completion(pair.client.cq);
  }
  std::free(pair.block);
  return 0;
}

SCENARIO(receive_buffer_grown) {
  Pooled pair(2000);
  post_receive(pair.server.qp, pair.front);
  if (fixed) pair.hang_up();
  void* const larger = std::realloc(pair.block, 1 << 20);
  pair.hang_up();
  std::free(larger);
  return 0;
}

SCENARIO(receive_cleared_after_its_post) {
  const Pair pair;
  pair.target.bytes[0] = 1;
  if (fixed) pair.target.bytes[0] = 0;
  post_receive(pair.server.qp, pair.target.part(0, 64));
  if (!fixed) pair.target.bytes[0] = 0;
  post_send(pair.client.qp, pair.source.part(0, 64));
  return succeeds(pair.server.cq) ? 0 : 1;
}

SCENARIO(datagram_buffer_reused) {
  Endpoint endpoint;
  const Buffer buffer(endpoint.pd);
  ibv_ah* const address = endpoint.own_address();
  post_receive(endpoint.qp, buffer.part(128, 128));
  ibv_sge from = buffer.part(0, 64);
  ibv_send_wr request{
      .sg_list = &from, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
  request.wr.ud = {address, endpoint.qp->qp_num, Endpoint::qkey};
  ibv_send_wr* bad = nullptr;
  require(ibv_post_send(endpoint.qp, &request, &bad) == 0);
  if (!fixed) ++buffer.bytes[0];
  require(succeeds(endpoint.cq));
  require(succeeds(endpoint.cq));
  endpoint.hang_up();
  return ibv_destroy_ah(address);
}

ibv_mr* send_greeting(const Pair& pair) {
  std::array<char, 16> greeting{"hello"};
  ibv_mr* const mr = made(ibv_reg_mr(pair.pd, greeting.data(), greeting.size(), 0));
  post_send(pair.client.qp, {reinterpret_cast<std::uintptr_t>(mr->addr), 16, mr->lkey});
  if (fixed) require(succeeds(pair.client.cq));
  return mr;
}

SCENARIO(send_from_a_frame_that_returns) {
  const Pair pair;
  post_receive(pair.server.qp, pair.target.part(0, 64));
  ibv_mr* const mr = send_greeting(pair);
  if (!fixed) require(succeeds(pair.client.cq));
  return ibv_dereg_mr(mr);
}

SCENARIO(receive_read_too_early) {
  const Pair pair;
  post_receive(pair.server.qp, pair.target.part(0, 64));
  post_send(pair.client.qp, pair.source.part(0, 64));
  require(succeeds(pair.client.cq));
  if (fixed) require(succeeds(pair.server.cq));
  const char first = pair.target.bytes[0];  // the guilty line
  return first;
}

SCENARIO(read_target_used_too_early) {
  const Pair pair;
  post_remote(pair.client.qp, IBV_WR_RDMA_READ, pair.source.part(0, 64), pair.target.bytes,
              pair.target.mr->rkey);
  if (fixed) require(succeeds(pair.client.cq));
  const char first = pair.source.bytes[0];  // the guilty line
  return first;
}

// Nothing is wrong in these.

SCENARIO(question_written_over_the_posted_answer) {
  const Pair pair;
  post_receive(pair.server.qp, pair.target.part(0, 64));
  post_receive(pair.client.qp, pair.source.part(0, 64));
  pair.source.bytes[0] = '?';
  post_send(pair.client.qp, pair.source.part(0, 64));
  require(succeeds(pair.client.cq) && succeeds(pair.server.cq));
  post_send(pair.server.qp, pair.target.part(64, 64));
  return succeeds(pair.client.cq) && succeeds(pair.server.cq) ? 0 : 1;
}

SCENARIO(write_with_immediate_into_its_receive) {
  const Pair pair;
  pair.source.bytes[0] = 1;
  post_receive(pair.server.qp, pair.target.part(0, 64));
  post_remote(pair.client.qp, IBV_WR_RDMA_WRITE_WITH_IMM, pair.source.part(0, 64),
              pair.target.bytes, pair.target.mr->rkey);
  return succeeds(pair.server.cq) && pair.target.bytes[0] == 1 ? 0 : 1;
}

SCENARIO(spinning_on_what_a_write_brings) {
  const Pair pair;
  pair.source.bytes[63] = 1;
  pair.write();
  while (static_cast<volatile char*>(pair.target.bytes)[63] == 0) continue;
  return succeeds(pair.client.cq) ? 0 : 1;
}

}  // namespace
