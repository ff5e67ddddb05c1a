// rdma_getaddrinfo, and the endpoint calls that wrap the others.
#include <netdb.h>

#include <cstring>

#include "abi/cm/handles.hpp"

namespace weft::abi::rdma {
namespace {

/// One allocation for an answer and its addresses.
struct AddressInfo {
  rdma_addrinfo info;
  sockaddr_storage source;
  sockaddr_storage destination;
};

void set_address(AddressInfo& answer, bool source, const sockaddr* address, socklen_t length) {
  if (address == nullptr || length == 0) return;
  sockaddr_storage& storage = source ? answer.source : answer.destination;
  length = std::min<socklen_t>(length, sizeof storage);
  std::memcpy(&storage, address, length);
  (source ? answer.info.ai_src_addr : answer.info.ai_dst_addr) =
      reinterpret_cast<sockaddr*>(&storage);
  (source ? answer.info.ai_src_len : answer.info.ai_dst_len) = length;
  answer.info.ai_family = address->sa_family;
}

int look_up(const char* node, const char* service, const rdma_addrinfo& hints,
            AddressInfo& answer) {
  const bool passive = (hints.ai_flags & RAI_PASSIVE) != 0;
  const addrinfo question{
      .ai_flags = (passive ? AI_PASSIVE : 0) |
                  ((hints.ai_flags & RAI_NUMERICHOST) != 0 ? AI_NUMERICHOST : 0),
      .ai_family =
          hints.ai_family == AF_INET || hints.ai_family == AF_INET6 ? hints.ai_family : AF_UNSPEC,
      .ai_socktype = answer.info.ai_qp_type == IBV_QPT_UD ? SOCK_DGRAM : SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(node, service, &question, &found); error != 0) return error;
  set_address(answer, passive, found->ai_addr, found->ai_addrlen);
  ::freeaddrinfo(found);
  return 0;
}

int prepare_listener(rdma_cm_id* id, const rdma_addrinfo& where, ibv_pd* pd,
                     const ibv_qp_init_attr* attributes) {
  if (bind_addr(id, where.ai_src_addr) != 0) return -1;
  return minus_one_or_zero(with_id(id, [&](IdHandle& handle) -> Status {
    if (pd != nullptr) id->pd = pd;
    if (attributes != nullptr) handle.qp_template = *attributes;
    return {};
  }));
}

int prepare_client(rdma_cm_id* id, const rdma_addrinfo& where, ibv_pd* pd,
                   ibv_qp_init_attr* attributes) {
  constexpr int route_timeout_ms = 2000;
  if (resolve_addr(id, where.ai_src_addr, where.ai_dst_addr, 0) != 0 ||
      resolve_route(id, route_timeout_ms) != 0)
    return -1;
  return attributes == nullptr ? 0 : create_qp(id, pd, attributes);
}

/// Destroys what a failed call had made, keeping the call's errno.
int give_up(rdma_cm_id* id) {
  const int error = errno;
  destroy_ep(id);
  return minus_one_or_zero(fail(error));
}

}  // namespace

int getaddrinfo(const char* node, const char* service, const rdma_addrinfo* hints,
                rdma_addrinfo** found) {
  if (node == nullptr && service == nullptr && hints == nullptr)
    return minus_one_or_zero(fail(EINVAL));
  const rdma_addrinfo wanted = hints != nullptr ? *hints : rdma_addrinfo{};
  std::unique_ptr<AddressInfo> answer(new (std::nothrow) AddressInfo{});
  if (!answer) return minus_one_or_zero(fail(ENOMEM));

  const bool datagram = wanted.ai_qp_type == IBV_QPT_UD ||
                        (wanted.ai_qp_type == 0 && (wanted.ai_port_space == RDMA_PS_UDP ||
                                                    wanted.ai_port_space == RDMA_PS_IPOIB));
  answer->info = {.ai_flags = wanted.ai_flags,
                  .ai_family = wanted.ai_family,
                  .ai_qp_type = wanted.ai_qp_type != 0 ? wanted.ai_qp_type
                                : datagram             ? IBV_QPT_UD
                                                       : IBV_QPT_RC,
                  .ai_port_space = wanted.ai_port_space != 0 ? wanted.ai_port_space
                                   : datagram                ? RDMA_PS_UDP
                                                             : RDMA_PS_TCP};
  set_address(*answer, true, wanted.ai_src_addr, wanted.ai_src_len);
  set_address(*answer, false, wanted.ai_dst_addr, wanted.ai_dst_len);
  if (node != nullptr || service != nullptr) {
    if (const int error = look_up(node, service, wanted, *answer); error != 0) return error;
  }
  *found = &answer.release()->info;
  return 0;
}

void freeaddrinfo(rdma_addrinfo* list) {
  while (list != nullptr) delete reinterpret_cast<AddressInfo*>(std::exchange(list, list->ai_next));
}

// As in librdmacm, the lookup happens in the call, and only its answer is an event.
int resolve_addrinfo(rdma_cm_id* id, const char* node, const char* service,
                     const rdma_addrinfo* hints) {
  const auto check = [&](IdHandle& handle) -> Status {
    constexpr int ask_subnet_administrator = 0x10;  // RAI_SA
    if (hints != nullptr && (hints->ai_flags & ask_subnet_administrator) != 0)
      return inspect::refuse(EOPNOTSUPP, "rdma_resolve_addrinfo: there is no subnet administrator");
    if (!handle.resolved) return {};
    return inspect::refuse(
        EBUSY, "rdma_resolve_addrinfo: call rdma_query_addrinfo for the last answer first");
  };
  if (minus_one_or_zero(with_id(id, check)) != 0) return -1;
  rdma_addrinfo* found = nullptr;
  if (const int error = getaddrinfo(node, service, hints, &found); error != 0)
    return error == -1 ? -1 : minus_one_or_zero(fail(error));
  AddressList answer(found, freeaddrinfo);
  return start_and_complete(id, [&](IdHandle& handle) -> Status {
    WEFT_CHECK(check(handle));
    handle.channel->events.push({.id = handle.id, .newer = cm::NewerEvent::addrinfo_resolved});
    handle.resolved = std::move(answer);
    return {};
  });
}

int query_addrinfo(rdma_cm_id* id, rdma_addrinfo** info) {
  return minus_one_or_zero(with_id(id, [&](IdHandle& handle) -> Status {
    if (info == nullptr) return fail(EINVAL);
    if (!handle.resolved) return fail(ENOENT);
    *info = handle.resolved.release();
    return {};
  }));
}

int create_ep(rdma_cm_id** id, rdma_addrinfo* where, ibv_pd* pd, ibv_qp_init_attr* attributes) {
  rdma_cm_id* made = nullptr;
  const Status created = locked([&](Lock& held) -> Status {
    constexpr std::array<int, 5> types{IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND,
                                       IBV_QPT_XRC_RECV};
    if (std::ranges::count(types, where->ai_qp_type) == 0) {
      return inspect::refuse(
          EOPNOTSUPP, "rdma_create_ep: ai_qp_type is {}; rdma_cm connects RC, UC, UD and XRC",
          where->ai_qp_type);
    }
    return create_id(nullptr, &made, nullptr, static_cast<rdma_port_space>(where->ai_port_space),
                     static_cast<ibv_qp_type>(where->ai_qp_type), held);
  });
  if (!created) return minus_one_or_zero(created);
  if (attributes != nullptr) attributes->qp_type = made->qp_type;
  const bool passive = (where->ai_flags & RAI_PASSIVE) != 0;
  if ((passive ? prepare_listener(made, *where, pd, attributes)
               : prepare_client(made, *where, pd, attributes)) != 0)
    return give_up(made);
  *id = made;
  return 0;
}

void destroy_ep(rdma_cm_id* id) {
  destroy_qp(id);
  destroy_srq(id);
  destroy_id(id);
}

int get_request(rdma_cm_id* listener, rdma_cm_id** id) {
  std::optional<ibv_qp_init_attr> attributes;
  const Status checked = with_id(listener, [&](IdHandle& handle) -> Status {
    if (!handle.synchronous)
      return inspect::refuse(EINVAL, "rdma_get_request needs a listener without an event channel");
    attributes = handle.qp_template;
    return {};
  });
  if (minus_one_or_zero(checked ? complete(listener) : checked) != 0) return -1;
  if (listener->event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
    return minus_one_or_zero(fail(EINVAL));

  rdma_cm_id* const request = listener->event->id;
  request->event = std::exchange(listener->event, nullptr);
  if (attributes && create_qp(request, listener->pd, &*attributes) != 0) return give_up(request);
  *id = request;
  return 0;
}

}  // namespace weft::abi::rdma
