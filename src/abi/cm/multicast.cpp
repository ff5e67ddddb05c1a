// Joining multicast groups by IP address. The address is the group's GID.
#include "abi/cm/handles.hpp"

namespace weft::abi::rdma {
namespace {

using inspect::refuse;

auto find_membership(IdHandle& id, const IpAddress& group) {
  return std::find_if(id.groups.begin(), id.groups.end(),
                      [&](const Membership& entry) { return entry.group == group; });
}

int join(rdma_cm_id* id, const sockaddr* address, bool listens, void* context) {
  return start_and_complete(id, [&](IdHandle& handle) -> Status {
    WEFT_TRY(group, parse_address(address, "rdma_join_multicast"));
    if (!group.ip.is_multicast())
      return refuse(EINVAL, "rdma_join_multicast: {} is not a multicast address",
                    group.ip.to_string());
    if (handle.id->type() != IBV_QPT_UD || !handle.id->has_device()) {
      return refuse(EINVAL,
                    "rdma_join_multicast needs an id of the UDP port space that is bound to a "
                    "specific address");
    }
    cm::Connection& connection = handle.id->connection();
    wire::Route route = connection.path().route;
    route.destination = group.ip;
    route.global = 1;
    if (route.lid != 0) route.lid = verbs::first_multicast_lid;
    handle.groups.push_back({group.ip, listens});
    handle.id->report({.type = RDMA_CM_EVENT_MULTICAST_JOIN,
                       .datagram = {.ah_attr = connection.address_of(route),
                                    .qp_num = wire::multicast_qpn.value,
                                    .qkey = RDMA_UDP_QKEY},
                       .multicast_context = context});
    return {};
  });
}

}  // namespace

Status finish_join(IdHandle& id, const cm::Event& joined) {
  const ibv_ah_attr& address = joined.datagram.ah_attr;
  const auto membership = find_membership(id, verbs::from_gid(address.grh.dgid));
  if (id.storage.qp == nullptr || membership == id.groups.end() || !membership->listens) return {};
  WEFT_TRY(qp, handle_of<QpHandle>(id.storage.qp));
  WEFT_CHECK(qp->object().attach(membership->group, address.dlid));
  membership->attached = true;
  return {};
}

int join_multicast(rdma_cm_id* id, sockaddr* address, void* context) {
  return join(id, address, true, context);
}

int join_multicast_ex(rdma_cm_id* id, rdma_cm_join_mc_attr_ex* attributes, void* context) {
  if (attributes->comp_mask >= RDMA_CM_JOIN_MC_ATTR_RESERVED)
    return minus_one_or_zero(fail(EOPNOTSUPP));
  if (attributes->comp_mask != (RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS) ||
      attributes->join_flags >= RDMA_MC_JOIN_FLAG_RESERVED) {
    return minus_one_or_zero(fail(EINVAL));
  }
  return join(id, attributes->addr, attributes->join_flags == RDMA_MC_JOIN_FLAG_FULLMEMBER,
              context);
}

int leave_multicast(rdma_cm_id* id, sockaddr* address) {
  return minus_one_or_zero(with_id(id, [&](IdHandle& handle) -> Status {
    WEFT_TRY(group, parse_address(address, "rdma_leave_multicast"));
    const auto membership = find_membership(handle, group.ip);
    if (membership == handle.groups.end()) {
      return refuse(EADDRNOTAVAIL, "rdma_leave_multicast: the id has not joined {}",
                    group.ip.to_string());
    }
    QpHandle* const qp = library.session->handles.find<QpHandle>(id->qp);
    if (membership->attached && qp != nullptr) (void)qp->object().detach(group.ip);
    handle.groups.erase(membership);
    handle.id->channel().remove_if([&](const cm::Event& event) {
      return event.id == handle.id && event.type == RDMA_CM_EVENT_MULTICAST_JOIN &&
             verbs::from_gid(event.datagram.ah_attr.grh.dgid) == group.ip;
    });
    return {};
  }));
}

}  // namespace weft::abi::rdma
