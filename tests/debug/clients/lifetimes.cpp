// Mistakes in when objects are destroyed.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <thread>

#include "rig.hpp"

namespace {

/// A CQ, and one event about it that has been read and not acknowledged.
struct Notified {
  Notified()
      : channel(made(ibv_create_comp_channel(link.pd->context))),
        cq(made(ibv_create_cq(link.pd->context, 4, nullptr, channel, 0))) {
    ibv_qp_init_attr sizes{.send_cq = cq, .recv_cq = cq, .cap = {1, 1}, .qp_type = IBV_QPT_RC};
    ibv_qp* const qp = made(ibv_create_qp(link.pd, &sizes));
    ibv_qp_attr ready{.qp_state = IBV_QPS_INIT, .port_num = 1};
    require(ibv_modify_qp(qp, &ready,
                          IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) ==
            0);
    ibv_qp_attr failed{.qp_state = IBV_QPS_ERR};
    require(ibv_modify_qp(qp, &failed, IBV_QP_STATE) == 0 && ibv_req_notify_cq(cq, 0) == 0);
    void* unused = nullptr;
    require(post_receive(qp, {}) == 0 && ibv_get_cq_event(channel, &cq, &unused) == 0);
    ibv_destroy_qp(qp);
  }

  Connection link;
  ibv_comp_channel* channel;
  ibv_cq* cq;
};

SCENARIO(leak_of_everything) {
  ibv_context* const context = open_device();
  ibv_pd* const pd = made(ibv_alloc_pd(context));
  static char bytes[64];
  ibv_mr* const mr = made(ibv_reg_mr(pd, bytes, sizeof bytes, 0));
  ibv_mw* const mw = made(ibv_alloc_mw(pd, IBV_MW_TYPE_1));
  ibv_alloc_dm_attr length{.length = 64};
  ibv_dm* const dm = made(ibv_alloc_dm(context, &length));
  ibv_td_init_attr plain{};
  ibv_td* const td = made(ibv_alloc_td(context, &plain));
  ibv_xrcd_init_attr fresh{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};
  ibv_xrcd* const xrcd = made(ibv_open_xrcd(context, &fresh));
  ibv_comp_channel* const channel = made(ibv_create_comp_channel(context));
  ibv_cq* const cq = made(ibv_create_cq(context, 4, nullptr, channel, 0));
  ibv_srq_init_attr depth{.attr = {.max_wr = 4}};
  ibv_srq* const srq = made(ibv_create_srq(pd, &depth));
  ibv_qp_init_attr sizes{.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC};
  ibv_qp* const qp = made(ibv_create_qp(pd, &sizes));
  if (!fixed) return 0;
  return ibv_destroy_qp(qp) + ibv_destroy_srq(srq) + ibv_destroy_cq(cq) +
         ibv_destroy_comp_channel(channel) + ibv_close_xrcd(xrcd) + ibv_dealloc_td(td) +
         ibv_free_dm(dm) + ibv_dealloc_mw(mw) + ibv_dereg_mr(mr) + ibv_dealloc_pd(pd) +
         ibv_close_device(context);
}

SCENARIO(leak_at_close) {
  ibv_context* const context = open_device();
  ibv_pd* const pd = made(ibv_alloc_pd(context));
  if (fixed) ibv_dealloc_pd(pd);
  return ibv_close_device(context);
}

SCENARIO(leak_in_child) {
  const Endpoint inherited;
  if (fork() == 0) std::exit(leak_at_close());
  int ending = 1;
  wait(&ending);
  return ending;
}

void reply(const Endpoint& endpoint, ibv_wc request, const Buffer& buffer) {
  auto* const header = reinterpret_cast<ibv_grh*>(buffer.bytes);
  ibv_ah* const sender = made(ibv_create_ah_from_wc(endpoint.pd, &request, header, 1));
  endpoint.send(sender, 0);
  next_completion(endpoint.cq);
  if (fixed) ibv_destroy_ah(sender);
}

SCENARIO(leak_of_address_handles) {
  const Endpoint endpoint;
  const Buffer buffer(endpoint.pd);
  ibv_ah* const server = endpoint.own_address();
  for (int round = 0; round < 3; ++round) {
    post_receive(endpoint.qp, buffer.part(0, 64), 1);
    post_receive(endpoint.qp, buffer.part(64, 64), 2);
    endpoint.send(server, round);
    reply(endpoint, next_completion(endpoint.cq), buffer);
  }
  return ibv_destroy_ah(server);
}

SCENARIO(leak_of_cm_objects) {
  rdma_event_channel* const channel = made(rdma_create_event_channel());
  rdma_cm_id* id = nullptr;
  require(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP) == 0);
  resolve(id, 1);
  rdma_cm_event* const event = next_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
  if (!fixed) return 0;
  rdma_ack_cm_event(event);
  rdma_destroy_id(id);
  rdma_destroy_event_channel(channel);
  return 0;
}

SCENARIO(leak_of_a_synchronous_id) {
  rdma_cm_id* id = nullptr;
  require(rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP) == 0);
  resolve(id, 1);
  return fixed ? rdma_destroy_id(id) : 0;
}

SCENARIO(leak_of_a_cq_event) {
  const Notified notified;
  if (!fixed) return 0;
  ibv_ack_cq_events(notified.cq, 1);
  return ibv_destroy_cq(notified.cq) + ibv_destroy_comp_channel(notified.channel);
}

SCENARIO(blocked_destroy) {
  const Notified notified;
  if (fixed) ibv_ack_cq_events(notified.cq, 1);
  return ibv_destroy_cq(notified.cq) + ibv_destroy_comp_channel(notified.channel);
}

SCENARIO(blocked_destroy_of_an_id) {
  rdma_event_channel* const channel = made(rdma_create_event_channel());
  rdma_cm_id* id = nullptr;
  require(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP) == 0);
  resolve(id, 1);
  rdma_cm_event* const event = next_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
  if (fixed) rdma_ack_cm_event(event);
  rdma_destroy_id(id);
  rdma_destroy_event_channel(channel);
  return 0;
}

SCENARIO(cq_before_its_qp) {
  const Connection link;
  if (!fixed) require(ibv_destroy_cq(link.client.cq) == EBUSY);
  return 0;
}

SCENARIO(id_before_its_qp) {
  const Connection link;
  rdma_cm_id* id = nullptr;
  require(rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP) == 0);
  resolve(id, 1);
  ibv_qp_init_attr sizes{
      .send_cq = link.client.cq, .recv_cq = link.client.cq, .qp_type = IBV_QPT_RC};
  require(rdma_create_qp(id, link.pd, &sizes) == 0);
  ibv_qp* const qp = id->qp;
  if (fixed) ibv_destroy_qp(qp);
  rdma_destroy_id(id);
  return fixed ? 0 : ibv_destroy_qp(qp);
}

SCENARIO(channel_before_its_id) {
  rdma_event_channel* const channel = made(rdma_create_event_channel());
  rdma_cm_id* id = nullptr;
  require(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP) == 0);
  if (!fixed) rdma_destroy_event_channel(channel);
  rdma_destroy_id(id);
  if (fixed) rdma_destroy_event_channel(channel);
  return 0;
}

SCENARIO(double_destroy) {
  const Connection link;
  ibv_pd* const first = made(ibv_alloc_pd(link.pd->context));
  ibv_dealloc_pd(first);
  // An allocator would give this one the same address.
  ibv_pd* const second = made(ibv_alloc_pd(link.pd->context));
  if (!fixed) require(ibv_dealloc_pd(first) != 0);
  return ibv_dealloc_pd(second);
}

/// `dlopen` holds the loader's lock while it reads a file, just as it does while constructors run.
/// No thread can start during the read, so the device is opened before it.
SCENARIO(mistake_during_dlopen) {
  ibv_context* const context = open_device();
  require(mkfifo("library", 0600) == 0);
  std::thread loader([] { require(dlopen("./library", RTLD_NOW) == nullptr); });
  const long pipe = syscall(SYS_openat, AT_FDCWD, "library", O_WRONLY);
  {
    const Pair pair;
    require(pair.write() == 0 && (fixed || ibv_destroy_cq(nullptr) != 0));
  }
  require(close(pipe) == 0);
  loader.join();
  require(unlink("library") == 0);
  return ibv_close_device(context);
}

SCENARIO(post_after_destroy) {
  Connection link;
  if (!fixed) link.hang_up();
  return (post_receive(link.client.qp, {}) == 0) == fixed ? 0 : 1;
}

SCENARIO(poll_after_close) {
  ibv_context* const context = open_device();
  ibv_cq* const cq = made(ibv_create_cq(context, 4, nullptr, nullptr, 0));
  ibv_wc wc{};
  if (fixed) require(ibv_poll_cq(cq, 1, &wc) == 0);
  ibv_destroy_cq(cq);
  ibv_close_device(context);
  if (!fixed) require(ibv_poll_cq(cq, 1, &wc) < 0);
  return 0;
}

SCENARIO(destroy_of_null) {
  if (!fixed) ibv_destroy_cq(nullptr);
  return 0;
}

}  // namespace
