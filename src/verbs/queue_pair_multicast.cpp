// A UD queue pair's multicast groups.
#include <algorithm>

#include "inspect/explain.hpp"
#include "verbs/queue_pair.hpp"

namespace weft::verbs {

using inspect::refuse;

Status QueuePair::attach(const IpAddress& group, std::uint16_t lid) {
  if (type_ != IBV_QPT_UD) {
    return refuse(EINVAL, "ibv_attach_mcast: QP {:#x} is not a UD queue pair", number_.value);
  }
  if (!group.is_multicast()) {
    return refuse(EINVAL, "ibv_attach_mcast: {} is not a multicast GID", group.to_string());
  }
  if (device().infiniband && (lid < first_multicast_lid || lid == 0xFFFF)) {
    return refuse(EINVAL, "ibv_attach_mcast: {:#x} is not a multicast LID", lid);
  }
  device().engines.merge(device().engines.first(), engine_);
  auto& groups = device().groups;
  const Membership membership{group, port().index};
  if (!groups.contains(membership)) {
    if (groups.size() == limits::multicast_groups) {
      return refuse(ENOMEM, "ibv_attach_mcast: the process is in all of its {} groups",
                    limits::multicast_groups);
    }
    WEFT_CHECK(device().backend.join_group(membership));
  }
  const Hold held(engine_.mutex());
  std::vector<QueuePair*>& members = groups[membership];
  if (std::count(members.begin(), members.end(), this) != 0) return {};
  if (members.size() == limits::qps_per_group) {
    return refuse(ENOMEM, "ibv_attach_mcast: the group has all of its {} queue pairs",
                  limits::qps_per_group);
  }
  members.push_back(this);
  ++groups_;
  return {};
}

Status QueuePair::detach(const IpAddress& group) {
  const Hold held(engine_.mutex());
  const Membership membership{group, port().index};
  const auto found = device().groups.find(membership);
  if (found == device().groups.end() || std::erase(found->second, this) == 0) {
    return refuse(EINVAL, "ibv_detach_mcast: QP {:#x} is not attached to {}", number_.value,
                  group.to_string());
  }
  --groups_;
  if (found->second.empty()) {
    device().groups.erase(found);
    device().backend.leave_group(membership);
  }
  return {};
}

}  // namespace weft::verbs
