#include "rig.hpp"

#include <arpa/inet.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

namespace {

const Scenario* scenarios = nullptr;

sockaddr_in loopback(in_port_t port) {
  return {.sin_family = AF_INET, .sin_port = port, .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

void skip_event(rdma_event_channel* channel, rdma_cm_event_type type) {
  rdma_ack_cm_event(next_event(channel, type));
}

void add_queues(Connection::End& end, ibv_pd* pd, const Connection::Options& options) {
  std::uint8_t timeout = options.timeout;
  require(rdma_set_option(end.id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1) == 0);
  if (options.has_channels) end.events = made(ibv_create_comp_channel(pd->context));
  end.cq = made(ibv_create_cq(pd->context, options.cq_entries, nullptr, end.events, 0));
  ibv_qp_init_attr attributes{.send_cq = end.cq,
                              .recv_cq = end.cq,
                              .cap = {options.depth, options.depth, 1, 1, 0},
                              .qp_type = IBV_QPT_RC};
  require(rdma_create_qp(end.id, pd, &attributes) == 0);
  end.qp = end.id->qp;
}

}  // namespace

Scenario::Scenario(const char* name, int (*run)()) noexcept
    : name(name), run(run), next(scenarios) {
  scenarios = this;
}

void require(bool holds, int line, const char* file) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d failed: %m\n", file, line);
  std::exit(3);
}

ibv_context* open_device() {
  ibv_device** const list = made(ibv_get_device_list(nullptr));
  ibv_context* const context = made(ibv_open_device(list[0]));
  ibv_free_device_list(list);
  return context;
}

ibv_wc next_completion(ibv_cq* cq) {
  ibv_wc wc{};
  int count = 0;
  while (count == 0) count = ibv_poll_cq(cq, 1, &wc);
  require(count == 1);
  return wc;
}

bool succeeds_in_the_end(ibv_cq* cq) {
  ibv_wc wc{};
  while (ibv_poll_cq(cq, 1, &wc) == 0) usleep(10'000);
  return wc.status == IBV_WC_SUCCESS;
}

rdma_cm_event* next_event(rdma_event_channel* channel, rdma_cm_event_type type) {
  rdma_cm_event* event = nullptr;
  require(rdma_get_cm_event(channel, &event) == 0 && event->event == type);
  return event;
}

void resolve(rdma_cm_id* id, in_port_t port) {
  sockaddr_in address = loopback(port);
  require(rdma_resolve_addr(id, nullptr, reinterpret_cast<sockaddr*>(&address), 1000) == 0);
}

Buffer::Buffer(ibv_pd* pd, int access)
    : bytes(static_cast<char*>(
          mmap(nullptr, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
      mr(made(ibv_reg_mr(pd, bytes, page, access))) {}

Buffer::~Buffer() {
  deregister();
  munmap(bytes, page);
}

void Buffer::deregister() {
  if (mr != nullptr) require(ibv_dereg_mr(mr) == 0);
  mr = nullptr;
}

// By a raw call, so that the region loses its pages. The address stays reserved, or the next
// mapping might take it.
void Buffer::unmap() {
  require(syscall(SYS_mmap, bytes, long{page}, long{PROT_NONE},
                  long{MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED}, -1L, 0L) != -1);
}

void Buffer::replace_pages() { require(madvise(bytes, page, MADV_DONTNEED) == 0); }

void Buffer::register_again() {
  require(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, bytes, page, 0) == 0);
}

ibv_sge Buffer::part(std::size_t offset, std::uint32_t length) const {
  return {reinterpret_cast<std::uintptr_t>(bytes + offset), length, mr->lkey};
}

int post_send(ibv_qp* qp, ibv_sge from, unsigned flags) {
  return post_remote(qp, IBV_WR_SEND, from, nullptr, 0, flags);
}

int post_remote(ibv_qp* qp, ibv_wr_opcode opcode, ibv_sge local, const void* remote,
                std::uint32_t rkey, unsigned flags) {
  ibv_send_wr request{.sg_list = &local, .num_sge = 1, .opcode = opcode, .send_flags = flags};
  request.wr.rdma = {reinterpret_cast<std::uintptr_t>(remote), rkey};
  ibv_send_wr* bad = nullptr;
  return ibv_post_send(qp, &request, &bad);
}

int post_receive(ibv_qp* qp, ibv_sge into, std::uint64_t id) {
  ibv_recv_wr request{.wr_id = id, .sg_list = &into, .num_sge = 1};
  ibv_recv_wr* bad = nullptr;
  return ibv_post_recv(qp, &request, &bad);
}

Connection::Connection(const Options& options)
    : channel(made(rdma_create_event_channel())),
      server_channel(made(rdma_create_event_channel())) {
  sockaddr_in any_port = loopback(0);
  require(rdma_create_id(server_channel, &listener, nullptr, RDMA_PS_TCP) == 0);
  require(rdma_bind_addr(listener, reinterpret_cast<sockaddr*>(&any_port)) == 0);
  require(rdma_listen(listener, 1) == 0);
  pd = made(ibv_alloc_pd(listener->verbs));

  require(rdma_create_id(channel, &client.id, nullptr, RDMA_PS_TCP) == 0);
  resolve(client.id, rdma_get_src_port(listener));
  skip_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
  require(rdma_resolve_route(client.id, 1000) == 0);
  skip_event(channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
  add_queues(client, pd, options);
  rdma_conn_param parameters{.responder_resources = 1,
                             .initiator_depth = 1,
                             .retry_count = options.retries,
                             .rnr_retry_count = options.client_rnr_retries};
  require(rdma_connect(client.id, &parameters) == 0);

  rdma_cm_event* const request = next_event(server_channel, RDMA_CM_EVENT_CONNECT_REQUEST);
  server.id = request->id;
  rdma_ack_cm_event(request);
  add_queues(server, pd, options);
  parameters.rnr_retry_count = options.server_rnr_retries;
  require(rdma_accept(server.id, &parameters) == 0);
  skip_event(channel, RDMA_CM_EVENT_ESTABLISHED);
  skip_event(server_channel, RDMA_CM_EVENT_ESTABLISHED);
}

void Connection::hang_up() {
  for (const End* const end : {&client, &server}) {
    if (end->id->qp != nullptr) rdma_destroy_qp(end->id);
  }
}

Connection::~Connection() {
  hang_up();
  for (const End* const end : {&client, &server}) {
    require(ibv_destroy_cq(end->cq) == 0 && rdma_destroy_id(end->id) == 0);
    require(end->events == nullptr || ibv_destroy_comp_channel(end->events) == 0);
  }
  require(ibv_dealloc_pd(pd) == 0 && rdma_destroy_id(listener) == 0);
  rdma_destroy_event_channel(channel);
  rdma_destroy_event_channel(server_channel);
}

Endpoint::Endpoint()
    : context(open_device()),
      pd(made(ibv_alloc_pd(context))),
      cq(made(ibv_create_cq(context, 256, nullptr, nullptr, 0))) {
  ibv_qp_init_attr sizes{
      .send_cq = cq, .recv_cq = cq, .cap = {128, 128, 1, 2, 16}, .qp_type = IBV_QPT_UD};
  qp = made(ibv_create_qp(pd, &sizes));
  ibv_qp_attr attributes{.qp_state = IBV_QPS_INIT, .qkey = qkey, .port_num = 1};
  require(ibv_modify_qp(qp, &attributes,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY) == 0);
  attributes.qp_state = IBV_QPS_RTR;
  require(ibv_modify_qp(qp, &attributes, IBV_QP_STATE) == 0);
  attributes.qp_state = IBV_QPS_RTS;
  require(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | IBV_QP_SQ_PSN) == 0);
}

void Endpoint::hang_up() {
  if (qp != nullptr) ibv_destroy_qp(qp);
  qp = nullptr;
}

Endpoint::~Endpoint() {
  hang_up();
  ibv_destroy_cq(cq);
  ibv_dealloc_pd(pd);
  ibv_close_device(context);
}

ibv_ah* Endpoint::own_address() const {
  ibv_ah_attr address{.grh = {.sgid_index = 1, .hop_limit = 1}, .is_global = 1, .port_num = 1};
  require(ibv_query_gid(context, 1, 1, &address.grh.dgid) == 0);
  return made(ibv_create_ah(pd, &address));
}

void Endpoint::send(ibv_ah* to, std::uint32_t number) const {
  ibv_sge from{reinterpret_cast<std::uintptr_t>(&number), sizeof number, 0};
  ibv_send_wr request{
      .sg_list = &from, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE};
  request.wr.ud = {to, qp->qp_num, qkey};
  ibv_send_wr* bad = nullptr;
  require(ibv_post_send(qp, &request, &bad) == 0);
}

int main(int count, char** words) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  fixed = count == 3 && std::strcmp(words[2], "fixed") == 0;
  for (const Scenario* each = scenarios; count > 1 && each != nullptr; each = each->next) {
    if (std::strcmp(each->name, words[1]) == 0) return each->run();
  }
  std::fputs("usage: twins SCENARIO [fixed]\n", stderr);
  return 2;
}
