#include "harness/node.hpp"

#include <sys/mman.h>

#include "harness/dialer.hpp"
#include "harness/flags.hpp"
#include "harness/mirror.hpp"
#include "harness/scenario.hpp"

namespace suite {
namespace {

int required_attributes(ibv_qp_type type, ibv_qp_state to) {
  const bool requests = type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND;
  const bool responds = type == IBV_QPT_RC || type == IBV_QPT_XRC_RECV;
  if (to == IBV_QPS_INIT) {
    const int rights = type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
    return IBV_QP_PKEY_INDEX | IBV_QP_PORT | rights;
  }
  if (to == IBV_QPS_RTR) {
    if (type == IBV_QPT_UD) return 0;
    return IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
           (responds ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
  }
  return IBV_QP_SQ_PSN | (requests || responds ? IBV_QP_TIMEOUT : 0) |
         (requests ? IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC : 0);
}

int gid_index_on(const ibv_port_attr& port) {
  return port.link_layer == IBV_LINK_LAYER_ETHERNET ? flags.gid_index : 0;
}

ibv_qp* create_extended_qp(ibv_pd* pd, ibv_qp_init_attr& plain, std::uint64_t send_ops) {
  ibv_qp_init_attr_ex request{.send_cq = plain.send_cq,
                              .recv_cq = plain.recv_cq,
                              .srq = plain.srq,
                              .cap = plain.cap,
                              .qp_type = plain.qp_type,
                              .sq_sig_all = plain.sq_sig_all,
                              .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                              .pd = pd,
                              .send_ops_flags = send_ops};
  ibv_qp* const qp = ibv_create_qp_ex(pd->context, &request);
  plain.cap = request.cap;
  return qp;
}

}  // namespace

std::optional<ibv_event_type> iwarp_event_for(const Work& work, ibv_wc_status status) {
  const ibv_wr_opcode opcode = work.request.opcode;
  if (opcode == IBV_WR_RDMA_READ || opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
      opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    return std::nullopt;
  }
  if (status == IBV_WC_REM_INV_REQ_ERR && opcode != IBV_WR_SEND_WITH_INV)
    return IBV_EVENT_QP_REQ_ERR;
  if (status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_INV_REQ_ERR)
    return IBV_EVENT_QP_ACCESS_ERR;
  if (status == IBV_WC_REM_OP_ERR) return IBV_EVENT_QP_FATAL;
  return std::nullopt;
}

bool is_iwarp() {
  static const bool iwarp = [] {
    ibv_device** const devices = ibv_get_device_list(nullptr);
    const bool found = devices[0]->transport_type == IBV_TRANSPORT_IWARP;
    ibv_free_device_list(devices);
    return found;
  }();
  return iwarp;
}

ibv_context* open_device(int index) {
  int count = 0;
  ibv_device** const devices = ibv_get_device_list(&count);
  if (index >= count) fail("No RDMA device; run under `weft run`");
  ibv_context* const context = ibv_open_device(devices[index]);
  EXPECT_NE(context, nullptr) << std::strerror(errno);
  ibv_free_device_list(devices);
  return context;
}

ibv_qp_attr query(ibv_qp* qp) {
  constexpr int everything = (IBV_QP_DEST_QPN << 1) - 1;
  ibv_qp_attr attributes{};
  ibv_qp_init_attr request{};
  ok(ibv_query_qp(qp, &attributes, everything, &request));
  return attributes;
}

int move_to(ibv_qp* qp, ibv_qp_state state) {
  return Transition{{.qp_state = state}, IBV_QP_STATE}.apply(qp);
}

Node::Node() : context(own(open_device())) { set_up(); }

Node::Node(ibv_context* borrowed) : context(borrowed) { set_up(); }

void Node::set_up() {
  ok(ibv_query_device(context, &device));
  ok(ibv_query_port(context, port_number, &port));
  pd = own(ibv_alloc_pd(context));
  send_cq = make_cq(2048);
  recv_cq = make_cq(2048);
}

int Node::gid_index() const { return gid_index_on(port); }

Buffer Node::map(std::size_t size) {
  void* const start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT_NE(start, MAP_FAILED);
  if (size >= 16 * mib) madvise(start, size, MADV_HUGEPAGE);  // only saves time
  defer([=] { return munmap(start, size); });
  return {.data = static_cast<std::uint8_t*>(start), .size = size};
}

Buffer Node::enroll(const Buffer& memory, unsigned access, Where where) {
  return adopt(memory, try_register(pd, memory.data, memory.size, access), where);
}

Buffer Node::adopt(const Buffer& memory, ibv_mr* mr, Where where) {
  own(mr, where);
  return {memory.data, memory.size, mr, mr->lkey, mr->rkey};
}

Buffer Node::buffer(std::size_t size, unsigned access, Where where) {
  return enroll(map(size), access, where);
}

ibv_cq* Node::make_cq(int entries, ibv_comp_channel* channel) {
  return own(ibv_create_cq(context, entries, this, channel, 0));
}

ibv_srq* Node::make_srq(std::uint32_t depth) {
  ibv_srq_init_attr request{.attr = {.max_wr = depth, .max_sge = 1}};
  return own(ibv_create_srq(pd, &request));
}

ibv_qp_init_attr Node::qp_request(const QpOptions& options) const {
  return {.send_cq = options.send_cq != nullptr ? options.send_cq : send_cq,
          .recv_cq = options.recv_cq != nullptr ? options.recv_cq : recv_cq,
          .srq = options.srq,
          .cap = {options.depth, options.depth, options.sges, options.sges, options.inline_size},
          .qp_type = options.type,
          .sq_sig_all = options.signal_all ? 1 : 0};
}

Address Node::make_qp(const QpOptions& options, Where where) {
  ibv_qp_init_attr request = qp_request(options);
  qp = own(options.send_ops == 0 ? ibv_create_qp(pd, &request)
                                 : create_extended_qp(pd, request, options.send_ops),
           where);
  caps = request.cap;
  return address();
}

Address Node::address() const {
  Address self{.lid = port.lid, .qpn = qp != nullptr ? qp->qp_num : 0};
  ok(ibv_query_gid(context, port_number, gid_index(), &self.gid));
  return self;
}

ibv_ah_attr route_on(const ibv_port_attr& port, const Address& peer, bool global) {
  ibv_ah_attr route{.dlid = peer.lid, .port_num = port_number};
  if (global || port.link_layer == IBV_LINK_LAYER_ETHERNET) {
    route.is_global = 1;
    route.grh = {.dgid = peer.gid,
                 .sgid_index = static_cast<std::uint8_t>(gid_index_on(port)),
                 .hop_limit = 1};
  }
  return route;
}

ibv_ah* Node::make_ah(const Address& peer, bool global) {
  ibv_ah_attr route = route_to(peer, global);
  return own(ibv_create_ah(pd, &route));
}

Transition transition_on(const ibv_port_attr& port, ibv_qp_state to, const Address& peer,
                         const QpOptions& options) {
  const bool unreliable = options.type == IBV_QPT_UC;
  return {
      {.qp_state = to,
       .path_mtu = port.active_mtu,
       .qkey = default_qkey,
       .rq_psn = peer.psn,
       .sq_psn = first_psn,
       .dest_qp_num = peer.qpn,
       .qp_access_flags = unreliable ? options.access & IBV_ACCESS_REMOTE_WRITE : options.access,
       .ah_attr = route_on(port, peer),
       .max_rd_atomic = options.reads,
       .max_dest_rd_atomic = options.reads,
       .min_rnr_timer = 12,
       .port_num = port_number,
       .timeout = options.timeout,
       .retry_cnt = options.retry_cnt,
       .rnr_retry = options.rnr_retry},
      IBV_QP_STATE | required_attributes(options.type, to)};
}

void Node::bring_up(const Address& peer, const QpOptions& options, ibv_qp_state last,
                    Where where) const {
  for (const ibv_qp_state to : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    if (to <= last) ok(transition(to, peer, options).apply(qp), where);
  }
}

void Node::loop_back(const QpOptions& options) {
  if (!is_iwarp()) return bring_up(make_qp(options), options);
  make_qp(options);
  defer([mirror = new Mirror(qp, options)] { return delete mirror, 0; });
  mirrored_ = qp;
}

Dialer& Node::dialer() {
  if (dialer_ == nullptr) {
    dialer_ = new Dialer;
    defer([this] { return delete dialer_, 0; });
  }
  return *dialer_;
}

void Node::post(const Work& work, Where where) const { ok(try_post(qp, work), where); }

void Node::receive(const Buffer& buffer, std::uint64_t id, Where where) const {
  ok(qp->srq != nullptr ? try_receive(qp->srq, buffer, id) : try_receive(qp, {buffer}, id), where);
}

ibv_wc Node::sent(ibv_wc_status status, Where where) const {
  return expect_completion(qp->send_cq, status, where);
}

ibv_wc Node::received(ibv_wc_status status, Where where) const {
  return expect_completion(qp->recv_cq, status, where);
}

ibv_wc Node::perform(const Work& work, ibv_wc_status status, Where where) const {
  post(work, where);
  if (!is_iwarp()) return sent(status, where);
  if (const auto event = iwarp_event_for(work, status)) {
    allow_explanations();
    expect_event(*event, where);
    return next_completion(qp->send_cq, where);
  }
  const ibv_wc completion = sent(status, where);
  if (status == IBV_WC_SUCCESS && (work.request.opcode == IBV_WR_RDMA_WRITE ||
                                   (qp == mirrored_ && work.request.opcode == IBV_WR_SEND)))
    perform(read_of({}, {}), IBV_WC_SUCCESS, where);
  return completion;
}

ibv_async_event Node::take_event(ibv_event_type type, Where where) const {
  wait_readable(context->async_fd, where);
  ibv_async_event event{};
  ok(ibv_get_async_event(context, &event), where);
  if (event.event_type != type) {
    fail(std::string("Got the event '") + ibv_event_type_str(event.event_type) + "', not '" +
             ibv_event_type_str(type) + "'",
         where);
  }
  return event;
}

ibv_async_event Node::expect_event(ibv_event_type type, Where where) const {
  ibv_async_event event = take_event(type, where);
  ibv_ack_async_event(&event);
  return event;
}

}  // namespace suite
