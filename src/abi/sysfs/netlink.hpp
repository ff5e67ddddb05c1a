// Answers to NETLINK_RDMA, in the terms of <rdma/rdma_netlink.h>.
#pragma once

#include <span>
#include <vector>

#include "abi/sysfs/facts.hpp"

namespace weft::abi::sysfs {

/// The datagrams that answer one of requests, from the socket with that port id.
std::vector<std::string> answer_netlink(std::string_view requests, std::uint32_t port_id,
                                        const std::vector<Facts>& devices);

}  // namespace weft::abi::sysfs
