// librdmacm.so.1 holds no state. It forwards each call to libibverbs.so.1 through this table, so
// that the two libraries share one adapter.
#pragma once

#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_RDMACM_CALLS(X) \
  X(rdma_event_channel*, create_event_channel, (), ()) \
  X(void, destroy_event_channel, (rdma_event_channel* channel), (channel)) \
  X(int, get_cm_event, (rdma_event_channel* channel, rdma_cm_event** event), (channel, event)) \
  X(int, ack_cm_event, (rdma_cm_event* event), (event)) \
  X(int, write_cm_event, (rdma_cm_id* id, rdma_cm_event_type event, int status, uint64_t arg), \
    (id, event, status, arg)) \
  X(const char*, event_str, (rdma_cm_event_type event), (event)) \
  X(ibv_context**, get_devices, (int* count), (count)) \
  X(void, free_devices, (ibv_context** list), (list)) \
  X(int, create_id, \
    (rdma_event_channel* channel, rdma_cm_id** id, void* context, rdma_port_space space), \
    (channel, id, context, space)) \
  X(int, destroy_id, (rdma_cm_id* id), (id)) \
  X(int, migrate_id, (rdma_cm_id* id, rdma_event_channel* channel), (id, channel)) \
  X(int, set_option, (rdma_cm_id* id, int level, int name, void* value, size_t size), \
    (id, level, name, value, size)) \
  X(int, bind_addr, (rdma_cm_id* id, sockaddr* address), (id, address)) \
  X(int, listen, (rdma_cm_id* id, int backlog), (id, backlog)) \
  X(int, resolve_addr, (rdma_cm_id* id, sockaddr* source, sockaddr* destination, int timeout_ms), \
    (id, source, destination, timeout_ms)) \
  X(int, resolve_route, (rdma_cm_id* id, int timeout_ms), (id, timeout_ms)) \
  X(__be16, get_src_port, (rdma_cm_id* id), (id)) \
  X(__be16, get_dst_port, (rdma_cm_id* id), (id)) \
  X(int, connect, (rdma_cm_id* id, rdma_conn_param* parameters), (id, parameters)) \
  X(int, establish, (rdma_cm_id* id), (id)) \
  X(int, accept, (rdma_cm_id* id, rdma_conn_param* parameters), (id, parameters)) \
  X(int, reject, (rdma_cm_id* id, const void* data, uint8_t length), (id, data, length)) \
  X(int, reject_ece, (rdma_cm_id* id, const void* data, uint8_t length), (id, data, length)) \
  X(int, set_local_ece, (rdma_cm_id* id, ibv_ece* ece), (id, ece)) \
  X(int, get_remote_ece, (rdma_cm_id* id, ibv_ece* ece), (id, ece)) \
  X(int, notify, (rdma_cm_id* id, ibv_event_type event), (id, event)) \
  X(int, disconnect, (rdma_cm_id* id), (id)) \
  X(int, init_qp_attr, (rdma_cm_id* id, ibv_qp_attr* attributes, int* mask), \
    (id, attributes, mask)) \
  X(int, create_qp, (rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* attributes), \
    (id, pd, attributes)) \
  X(int, create_qp_ex, (rdma_cm_id* id, ibv_qp_init_attr_ex* attributes), (id, attributes)) \
  X(void, destroy_qp, (rdma_cm_id* id), (id)) \
  X(int, create_srq, (rdma_cm_id* id, ibv_pd* pd, ibv_srq_init_attr* attributes), \
    (id, pd, attributes)) \
  X(int, create_srq_ex, (rdma_cm_id* id, ibv_srq_init_attr_ex* attributes), (id, attributes)) \
  X(void, destroy_srq, (rdma_cm_id* id), (id)) \
  X(int, join_multicast, (rdma_cm_id* id, sockaddr* address, void* context), \
    (id, address, context)) \
  X(int, join_multicast_ex, (rdma_cm_id* id, rdma_cm_join_mc_attr_ex* attributes, void* context), \
    (id, attributes, context)) \
  X(int, leave_multicast, (rdma_cm_id* id, sockaddr* address), (id, address)) \
  X(int, getaddrinfo, \
    (const char* node, const char* service, const rdma_addrinfo* hints, rdma_addrinfo** found), \
    (node, service, hints, found)) \
  X(void, freeaddrinfo, (rdma_addrinfo* list), (list)) \
  X(int, resolve_addrinfo, \
    (rdma_cm_id* id, const char* node, const char* service, const rdma_addrinfo* hints), \
    (id, node, service, hints)) \
  X(int, query_addrinfo, (rdma_cm_id* id, rdma_addrinfo** info), (id, info)) \
  X(int, create_ep, \
    (rdma_cm_id** id, rdma_addrinfo* where, ibv_pd* pd, ibv_qp_init_attr* attributes), \
    (id, where, pd, attributes)) \
  X(void, destroy_ep, (rdma_cm_id* id), (id)) \
  X(int, get_request, (rdma_cm_id* listener, rdma_cm_id** id), (listener, id))

namespace weft::abi::rdma {

#define WEFT_DECLARE(type, name, parameters, arguments) type name parameters;
WEFT_RDMACM_CALLS(WEFT_DECLARE)
#undef WEFT_DECLARE

struct Calls {
#define WEFT_MEMBER(type, name, parameters, arguments) type (*name) parameters;
  WEFT_RDMACM_CALLS(WEFT_MEMBER)
#undef WEFT_MEMBER
};
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

}  // namespace weft::abi::rdma

extern "C" __attribute__((visibility("default"))) const weft::abi::rdma::Calls weft_rdmacm_calls;
