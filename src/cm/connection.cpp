#include "cm/connection.hpp"

#include "cm/id.hpp"
#include "inspect/explain.hpp"

namespace weft::cm {

ibv_ah_attr Connection::address_of(const wire::Route& route) const {
  const verbs::Port& port = id_.port();
  return {.grh = {.dgid = verbs::to_gid(route.destination),
                  .flow_label = route.flow_label,
                  // The table may be too small for all of the host's addresses.
                  .sgid_index = static_cast<std::uint8_t>(port.index_of(route.source).value_or(0)),
                  .hop_limit = route.hop_limit,
                  .traffic_class = route.traffic_class},
          .dlid = route.lid,
          .is_global = route.global,
          .port_num = verbs::port_number};
}

std::span<const std::byte> Connection::private_data_in(const rdma_conn_param& parameters) {
  return {static_cast<const std::byte*>(parameters.private_data),
          parameters.private_data == nullptr ? std::size_t{0} : parameters.private_data_len};
}

Failure<Errno> Connection::refuse_without_request(const char* call) {
  return inspect::refuse(
      EINVAL, "{}: the id has no connect request waiting; the peer may have given up", call);
}

}  // namespace weft::cm
