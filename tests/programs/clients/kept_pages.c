// Uses keys after their memory has been freed, unmapped and protected. The tests build it with
// several compilers, sanitizers and allocators.
#include <infiniband/verbs.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { size = 1 << 20 };

static struct ibv_qp* qp;
static struct ibv_mr* spare;

static void require(int holds, const char* what) {
  if (holds) return;
  perror(what);
  exit(1);
}

static void modify(struct ibv_qp_attr attributes, int mask) {
  require(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask) == 0, "ibv_modify_qp");
}

static void connect_to_itself(void) {
  struct ibv_ah_attr path = {
      .grh = {.sgid_index = 1, .hop_limit = 1}, .is_global = 1, .port_num = 1};
  require(ibv_query_gid(qp->context, 1, 1, &path.grh.dgid) == 0, "ibv_query_gid");
  modify(
      (struct ibv_qp_attr){
          .qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = IBV_ACCESS_REMOTE_WRITE},
      IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  modify((struct ibv_qp_attr){.qp_state = IBV_QPS_RTR,
                              .path_mtu = IBV_MTU_1024,
                              .dest_qp_num = qp->qp_num,
                              .ah_attr = path},
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
             IBV_QP_MIN_RNR_TIMER);
  modify((struct ibv_qp_attr){.qp_state = IBV_QPS_RTS, .timeout = 14, .retry_cnt = 7},
         IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
             IBV_QP_MAX_QP_RD_ATOMIC);
}

static struct ibv_mr* enroll(void* memory, int letter) {
  struct ibv_mr* const region = ibv_reg_mr(qp->pd, memset(memory, letter, size), size,
                                           IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  require(region != NULL, "ibv_reg_mr");
  return region;
}

static void copy(const struct ibv_mr* from, const struct ibv_mr* to) {
  struct ibv_sge source = {(uintptr_t)from->addr, size, from->lkey};
  struct ibv_send_wr request = {.sg_list = &source,
                                .num_sge = 1,
                                .opcode = IBV_WR_RDMA_WRITE,
                                .wr.rdma = {(uintptr_t)to->addr, to->rkey}};
  struct ibv_send_wr* refused = NULL;
  require(ibv_post_send(qp, &request, &refused) == 0, "ibv_post_send");
  struct ibv_wc completion;
  int count = 0;
  while (count == 0) count = ibv_poll_cq(qp->send_cq, 1, &completion);
  require(count == 1 && completion.status == IBV_WC_SUCCESS, "a WRITE");
}

static int holds(const char* bytes, int letter) {
  return bytes[0] == letter && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/// The region must still have its 'o's and take new bytes, and `successor` must keep its own.
static void check(const char* way, struct ibv_mr* region, char* successor) {
  memset(successor, 's', size);
  copy(region, spare);
  int kept = holds(spare->addr, 'o');
  memset(spare->addr, 'w', size);
  copy(spare, region);
  memset(spare->addr, 0, size);
  copy(region, spare);
  kept = kept && holds(spare->addr, 'w') && holds(successor, 's');
  printf("%s: %s\n", way, kept ? "kept" : "lost");
  require(ibv_dereg_mr(region) == 0, "ibv_dereg_mr");
}

static char* map_pages(void) {
  char* const pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(pages != MAP_FAILED, "mmap");
  return pages;
}

static void let_go_in_each_way(void) {
  // jemalloc purges whole pages only.
  char* memory = aligned_alloc(4096, size);
  struct ibv_mr* region = enroll(memory, 'o');
  free(memory);
  memory = aligned_alloc(4096, size);
  check("free", region, memory);
  free(memory);

  region = enroll(map_pages(), 'o');
  require(munmap(region->addr, size) == 0, "munmap");
  memory = map_pages();
  check("munmap", region, memory);

  region = enroll(map_pages(), 'o');
  require(mprotect(region->addr, size, PROT_NONE) == 0, "mprotect");
  check("mprotect", region, memory);
}

int main(void) {
  struct ibv_device** const devices = ibv_get_device_list(NULL);
  require(devices != NULL && devices[0] != NULL, "ibv_get_device_list");
  struct ibv_context* const context = ibv_open_device(devices[0]);
  require(context != NULL, "ibv_open_device");
  struct ibv_pd* const domain = ibv_alloc_pd(context);
  struct ibv_cq* const cq = ibv_create_cq(context, 1, NULL, NULL, 0);
  require(domain != NULL && cq != NULL, "ibv_alloc_pd or ibv_create_cq");
  struct ibv_qp_init_attr shape = {
      .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
  qp = ibv_create_qp(domain, &shape);
  require(qp != NULL, "ibv_create_qp");
  connect_to_itself();
  spare = enroll(map_pages(), 0);

  let_go_in_each_way();

  require(ibv_dereg_mr(spare) == 0 && ibv_destroy_qp(qp) == 0 && ibv_destroy_cq(cq) == 0 &&
              ibv_dealloc_pd(domain) == 0 && ibv_close_device(context) == 0,
          "teardown");
  ibv_free_device_list(devices);
}
