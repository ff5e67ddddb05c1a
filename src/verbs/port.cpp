#include "verbs/port.hpp"

#include <algorithm>

#include "inspect/explain.hpp"

namespace weft::verbs {

using inspect::refuse;

std::optional<std::uint32_t> Port::index_of(const IpAddress& gid) const {
  for (std::uint32_t index = 0; index < gids.size(); ++index) {
    if (gids[index].used() && gids[index].gid == gid) return index;
  }
  return std::nullopt;
}

Result<wire::Route> Port::route_for(const ibv_ah_attr& address, const char* call) const {
  if (!dialect.has(IBV_QPT_UD))
    return refuse(EOPNOTSUPP, "{}: an {} adapter has no address handles", call, dialect.name);
  if (address.port_num != port_number) {
    return refuse(EINVAL, "{}: the address has port_num {}, but {} has only port 1", call,
                  address.port_num, name);
  }
  constexpr std::uint8_t service_levels = 16;
  if (address.sl >= service_levels) {
    return refuse(EINVAL, "{}: the address has service level {}; the highest is 15", call,
                  address.sl);
  }
  wire::Route route{.lid = address.dlid, .service_level = address.sl};
  if (address.is_global == 0) {
    route.source = route.destination = gids[0].gid;
    route.destination.bytes.back() = address.dlid - 1;
    if (infiniband) return route;
    return refuse(EINVAL,
                  "{}: the address has no GID (is_global is 0), and a RoCE port needs one. Give "
                  "the program a GID index (often -g 1 or -x 1), or run it with --link infiniband",
                  call);
  }
  const ibv_global_route& grh = address.grh;
  if (grh.sgid_index >= gids.size() || !gids[grh.sgid_index].used()) {
    return refuse(grh.sgid_index >= gids.size() ? EINVAL : ENODATA,
                  "{}: source GID index {} holds no GID; {}", call, grh.sgid_index,
                  gids[0].used() ? "indices 0 to 3 always do" : interface + " has no address");
  }
  route.source = gids[grh.sgid_index].gid;
  route.destination = from_gid(grh.dgid);
  route.flow_label = grh.flow_label & 0xF'FFFF;
  route.traffic_class = grh.traffic_class;
  route.hop_limit = grh.hop_limit;
  route.global = 1;
  return route;
}

ibv_gid to_gid(const IpAddress& address) {
  ibv_gid gid{};
  std::copy(address.bytes.begin(), address.bytes.end(), gid.raw);
  return gid;
}

}  // namespace weft::verbs
