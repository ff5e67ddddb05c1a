// Mistakes in work requests, and habits that look like them and are not.
#include <sys/mman.h>

#include <cstdio>
#include <cstring>

#include "rig.hpp"

namespace {

SCENARIO(buffer_changed) {
  const Pair pair;
  post_receive(pair.server.qp, pair.target.part(0, 64));
  post_send(pair.client.qp, pair.source.part(0, 64));
  if (!fixed) std::strcpy(pair.source.bytes, "the next message");
  require(succeeds(pair.client.cq));
  if (fixed) std::strcpy(pair.source.bytes, "the next message");
  return 0;
}

SCENARIO(unsignaled_buffer_changed) {
  const Pair pair;
  pair.write(fixed ? IBV_SEND_SIGNALED : 0);
  if (fixed) require(succeeds(pair.client.cq));
  ++pair.source.bytes[63];
  pair.write();
  return succeeds(pair.client.cq) ? 0 : 1;
}

SCENARIO(deregistered_under_a_receive) {
  Pair pair;
  post_receive(pair.server.qp, pair.target.part(0, 64));
  if (fixed) pair.hang_up();
  pair.target.deregister();
  return 0;
}

SCENARIO(deregistered_under_a_shared_receive) {
  Pair pair;
  ibv_srq_init_attr depth{.attr = {.max_wr = 4, .max_sge = 1}};
  ibv_srq* const srq = made(ibv_create_srq(pair.pd, &depth));
  ibv_sge into = pair.target.part(0, 64);
  ibv_recv_wr request{.sg_list = &into, .num_sge = 1};
  ibv_recv_wr* bad = nullptr;
  require(ibv_post_srq_recv(srq, &request, &bad) == 0);

  rdma_cm_id* id = nullptr;
  require(rdma_create_id(nullptr, &id, nullptr, RDMA_PS_UDP) == 0);
  resolve(id, 1);
  ibv_qp_init_attr sizes{
      .send_cq = pair.server.cq, .recv_cq = pair.server.cq, .srq = srq, .qp_type = IBV_QPT_UD};
  require(rdma_create_qp(id, pair.pd, &sizes) == 0);
  if (!fixed) pair.target.deregister();
  rdma_destroy_ep(id);
  pair.target.deregister();
  return ibv_destroy_srq(srq);
}

// With no receive posted, the send cannot end.
SCENARIO(deregistered_under_a_send) {
  Pair pair;
  if (fixed) post_receive(pair.server.qp, pair.target.part(0, 64));
  post_send(pair.client.qp, pair.source.part(0, 64));
  if (fixed) require(succeeds(pair.client.cq));
  pair.source.deregister();
  return 0;
}

SCENARIO(unmapped_under_a_receive) {
  Pair pair;
  post_receive(pair.server.qp, pair.target.part(0, 64));
  if (!fixed) pair.target.unmap();
  post_send(pair.client.qp, pair.source.part(0, 64));
  return succeeds(pair.server.cq) == fixed ? 0 : 1;
}

SCENARIO(receive_into_replaced_pages) {
  Pair pair;
  post_receive(pair.server.qp, pair.target.part(0, 64));
  if (!fixed) pair.target.replace_pages();
  post_send(pair.client.qp, pair.source.part(0, 64));
  return succeeds(pair.server.cq) ? 0 : 1;
}

// As a registration cache does that has missed an unmapping.
SCENARIO(lkey_of_replaced_pages) {
  Pair pair;
  pair.source.replace_pages();
  if (fixed) pair.source.register_again();
  pair.write();
  return succeeds(pair.client.cq) ? 0 : 1;
}

SCENARIO(rkey_of_replaced_pages) {
  Pair pair;
  pair.target.replace_pages();
  if (fixed) pair.target.register_again();
  post_remote(pair.client.qp, IBV_WR_RDMA_READ, pair.source.part(0, 64), pair.target.bytes,
              pair.target.mr->rkey);
  return succeeds(pair.client.cq) ? 0 : 1;
}

// Neither is a mistake: the pages stay where they are.
SCENARIO(protected_and_failed_to_unmap) {
  const Pair pair;
  require(mprotect(pair.source.bytes, page, PROT_NONE) == 0);
  require(mmap(pair.target.bytes, page, PROT_READ, MAP_SHARED | MAP_FIXED, -1, 0) == MAP_FAILED);
  pair.write();
  return succeeds(pair.client.cq) ? 0 : 1;
}

SCENARIO(unmapped_under_a_send) {
  Pair pair;
  pair.write();
  if (!fixed) pair.source.unmap();
  next_completion(pair.client.cq);
  pair.source.unmap();
  return 0;
}

SCENARIO(overlapping_receives) {
  const Pair pair;
  const std::size_t stride = fixed ? 128 : 100;
  for (std::size_t index = 0; index < 4; ++index)
    post_receive(pair.server.qp, pair.target.part(index * stride, 128), index);
  return 0;
}

SCENARIO(one_buffer_for_two_receives) {
  const Pair pair;
  post_receive(pair.server.qp, pair.target.part(0, 64), 1);
  if (fixed) {
    post_send(pair.client.qp, pair.source.part(0, 64));
    require(succeeds(pair.server.cq));
  }
  return post_receive(pair.client.qp, pair.target.part(0, 64), 2);
}

SCENARIO(lkey_as_rkey) {
  const Pair pair;
  const ibv_mr& target = *pair.target.mr;
  post_remote(pair.client.qp, IBV_WR_RDMA_READ, pair.source.part(0, 64), target.addr,
              fixed ? target.rkey : target.lkey);
  std::puts(succeeds(pair.client.cq) ? "read" : "refused");
  return 0;
}

SCENARIO(rkey_as_lkey) {
  const Pair pair;
  ibv_sge from = pair.source.part(0, 64);
  if (!fixed) from.lkey = pair.source.mr->rkey;
  post_remote(pair.client.qp, IBV_WR_RDMA_WRITE, from, pair.target.bytes, pair.target.mr->rkey);
  return succeeds(pair.client.cq) ? 0 : 1;
}

// Adapters round 4 entries up to 7, so the mistake has no effect.
SCENARIO(small_cq) {
  const Pair pair({.cq_entries = fixed ? 5 : 4});
  post_receive(pair.client.qp, pair.source.part(64, 64));
  for (int round = 0; round < 3; ++round) {
    for (int index = 0; index < 4; ++index) pair.write();
    for (int index = 0; index < 4; ++index) require(succeeds(pair.client.cq));
  }
  return 0;
}

// Likewise, 5 entries become 8.
SCENARIO(never_signaled) {
  const Pair pair({.depth = 5});
  for (int count = 1; count <= 7; ++count) {
    const bool signaled = fixed && count == 5;
    require(pair.write(signaled ? IBV_SEND_SIGNALED : 0) == 0);
    if (signaled) require(succeeds(pair.client.cq));
  }
  return 0;
}

SCENARIO(reuse_after_the_reply) {
  const Pair pair;
  for (char round = 0; round < 3; ++round) {
    pair.source.bytes[0] = round;
    post_receive(pair.server.qp, pair.target.part(0, 64));
    post_receive(pair.client.qp, pair.source.part(64, 64));
    post_send(pair.client.qp, pair.source.part(0, 64), 0);
    require(succeeds(pair.server.cq));
    post_send(pair.server.qp, pair.target.part(64, 64), 0);
    require(succeeds(pair.client.cq));
  }
  pair.write();
  return succeeds(pair.client.cq) ? 0 : 1;
}

SCENARIO(reply_into_the_send_buffer) {
  const Pair pair;
  std::strcpy(pair.target.bytes + 64, "an answer");
  post_receive(pair.server.qp, pair.target.part(0, 64));
  post_receive(pair.client.qp, pair.source.part(0, 64));
  post_send(pair.client.qp, pair.source.part(0, 64));
  require(succeeds(pair.server.cq));
  post_send(pair.server.qp, pair.target.part(64, 64));
  return succeeds(pair.server.cq) && succeeds(pair.client.cq) && succeeds(pair.client.cq) ? 0 : 1;
}

SCENARIO(send_of_what_a_read_brings) {
  const Pair pair;
  std::strcpy(pair.target.bytes, "fetched");
  post_remote(pair.client.qp, IBV_WR_RDMA_READ, pair.source.part(0, 64), pair.target.bytes,
              pair.target.mr->rkey, 0);
  pair.write(IBV_SEND_FENCE | IBV_SEND_SIGNALED);
  return succeeds(pair.client.cq) ? 0 : 1;
}

SCENARIO(receives_into_a_sink) {
  const Pair pair;
  for (int count = 0; count < 4; ++count) post_receive(pair.server.qp, pair.target.part(0, 64), 7);
  return 0;
}

SCENARIO(receives_reposted_after_a_flush) {
  const Pair pair;
  post_receive(pair.server.qp, pair.target.part(0, 64), 1);
  ibv_qp_attr failed{.qp_state = IBV_QPS_ERR};
  require(ibv_modify_qp(pair.server.qp, &failed, IBV_QP_STATE) == 0);
  return post_receive(pair.client.qp, pair.target.part(0, 64), 2);
}

SCENARIO(one_place_for_every_grh) {
  Endpoint endpoint;
  const Buffer buffer(endpoint.pd);
  for (std::size_t index = 1; index < 4; ++index) {
    ibv_sge list[]{buffer.part(0, Endpoint::grh_size), buffer.part(index * 64, 64)};
    ibv_recv_wr request{.wr_id = index, .sg_list = list, .num_sge = 2};
    ibv_recv_wr* bad = nullptr;
    require(ibv_post_recv(endpoint.qp, &request, &bad) == 0);
  }
  endpoint.hang_up();
  return 0;
}

}  // namespace
