// Sends one message from a queue pair to itself. With LOAD_AT_RUN_TIME it finds the verbs as NCCL
// does: by dlopen of the unversioned name, and dlvsym of exact versions.
#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace {

void require(bool condition, const char* what) {
  if (condition) return;
  std::perror(what);
  std::exit(1);
}

#ifdef LOAD_AT_RUN_TIME
void* find(const char* name) {
  static void* const library = dlopen("libibverbs.so", RTLD_NOW);
  require(library != nullptr, "dlopen");
  void* const symbol = dlvsym(library, name, "IBVERBS_1.1");
  require(symbol != nullptr, name);
  return symbol;
}
#define VERB(name) reinterpret_cast<decltype(&(name))>(find(#name))
#else
#define VERB(name) (name)
#endif

void connect_to_itself(ibv_qp* qp) {
  const auto modify = [&](ibv_qp_attr attributes, int mask) {
    require(VERB(ibv_modify_qp)(qp, &attributes, IBV_QP_STATE | mask) == 0, "ibv_modify_qp");
  };
  ibv_ah_attr path{.grh = {.sgid_index = 1, .hop_limit = 1}, .is_global = 1, .port_num = 1};
  require(VERB(ibv_query_gid)(qp->context, 1, 1, &path.grh.dgid) == 0, "ibv_query_gid");
  modify({.qp_state = IBV_QPS_INIT, .port_num = 1},
         IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  modify({.qp_state = IBV_QPS_RTR,
          .path_mtu = IBV_MTU_1024,
          .dest_qp_num = qp->qp_num,
          .ah_attr = path},
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
             IBV_QP_MIN_RNR_TIMER);
  modify({.qp_state = IBV_QPS_RTS, .timeout = 14, .retry_cnt = 7},
         IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
             IBV_QP_MAX_QP_RD_ATOMIC);
}

/// Copies the first half of the region to the second.
void send_half(ibv_qp* qp, const ibv_mr& region) {
  const auto half = static_cast<std::uint32_t>(region.length / 2);
  ibv_sge from{reinterpret_cast<std::uintptr_t>(region.addr), half, region.lkey};
  ibv_sge into{from.addr + half, half, region.lkey};
  ibv_recv_wr receive{.sg_list = &into, .num_sge = 1};
  ibv_recv_wr* refused_receive = nullptr;
  require(ibv_post_recv(qp, &receive, &refused_receive) == 0, "ibv_post_recv");
  ibv_send_wr send{.sg_list = &from, .num_sge = 1, .opcode = IBV_WR_SEND};
  ibv_send_wr* refused_send = nullptr;
  require(ibv_post_send(qp, &send, &refused_send) == 0, "ibv_post_send");
  for (int completed = 0; completed < 2;) {
    ibv_wc completion{};
    const int count = ibv_poll_cq(qp->send_cq, 1, &completion);
    require(count == 0 || (count == 1 && completion.status == IBV_WC_SUCCESS), "completion");
    completed += count;
  }
}

}  // namespace

int main() {
  ibv_device** const devices = VERB(ibv_get_device_list)(nullptr);
  require(devices != nullptr && devices[0] != nullptr, "ibv_get_device_list");
  ibv_context* const context = VERB(ibv_open_device)(devices[0]);
  require(context != nullptr, "ibv_open_device");
  ibv_pd* const domain = VERB(ibv_alloc_pd)(context);
  ibv_cq* const cq = VERB(ibv_create_cq)(context, 2, nullptr, nullptr, 0);
  require(domain != nullptr && cq != nullptr, "ibv_alloc_pd or ibv_create_cq");
  std::array<char, 32> memory{"hello"};
  ibv_mr* const region =
      VERB(ibv_reg_mr)(domain, memory.data(), memory.size(), IBV_ACCESS_LOCAL_WRITE);
  ibv_qp_init_attr shape{
      .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
  ibv_qp* const qp = VERB(ibv_create_qp)(domain, &shape);
  require(region != nullptr && qp != nullptr, "ibv_reg_mr or ibv_create_qp");

  connect_to_itself(qp);
  send_half(qp, *region);
  std::printf("%s delivered: %s\n", devices[0]->name, &memory[memory.size() / 2]);

  require(VERB(ibv_destroy_qp)(qp) == 0 && VERB(ibv_dereg_mr)(region) == 0 &&
              VERB(ibv_destroy_cq)(cq) == 0 && VERB(ibv_dealloc_pd)(domain) == 0 &&
              VERB(ibv_close_device)(context) == 0,
          "teardown");
  VERB(ibv_free_device_list)(devices);
}
