#include "abi/sysfs/netlink.hpp"

#include <endian.h>
#include <linux/netlink.h>
#include <net/if.h>
#include <rdma/rdma_netlink.h>

#include <cstring>

#include "base/result.hpp"

namespace weft::abi::sysfs {
namespace {

constexpr std::uint32_t only_port = 1;

template <class T>
std::string_view view_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// Zero if there are too few bytes.
template <class T>
T value_in(std::string_view bytes) {
  T value{};
  if (bytes.size() >= sizeof value) std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

std::optional<std::uint32_t> number_among(std::string_view attributes, int type) {
  for (;;) {
    const auto header = value_in<nlattr>(attributes);
    if (header.nla_len < sizeof header || header.nla_len > attributes.size()) return std::nullopt;
    if (header.nla_type == type)
      return value_in<std::uint32_t>(
          attributes.substr(sizeof header, header.nla_len - sizeof header));
    attributes.remove_prefix(std::min<std::size_t>(NLA_ALIGN(header.nla_len), attributes.size()));
  }
}

struct Attributes {
  void add_bytes(std::uint16_t type, std::string_view value) {
    bytes += view_of(nlattr{static_cast<std::uint16_t>(sizeof(nlattr) + value.size()), type});
    bytes += value;
    bytes.resize(NLA_ALIGN(bytes.size()));
  }
  template <class Number>
  void add(std::uint16_t type, Number value) {
    add_bytes(type, view_of(value));
  }
  void add_text(std::uint16_t type, std::string_view value) {
    add_bytes(type, std::string(value) + '\0');
  }

  std::string bytes;
};

Attributes identity(const Facts& facts) {
  Attributes all;
  all.add(RDMA_NLDEV_ATTR_DEV_INDEX, facts.index);
  all.add_text(RDMA_NLDEV_ATTR_DEV_NAME, facts.name);
  all.add(RDMA_NLDEV_ATTR_PORT_INDEX, only_port);  // of a device, this counts its ports
  return all;
}

bool is_infiniband(const Facts& facts) {
  return facts.port.link_layer == IBV_LINK_LAYER_INFINIBAND;
}

Attributes device_attributes(const Facts& facts) {
  Attributes all = identity(facts);
  all.add<std::uint64_t>(RDMA_NLDEV_ATTR_CAP_FLAGS, facts.device.device_cap_flags);
  all.add_text(RDMA_NLDEV_ATTR_FW_VERSION, facts.device.fw_ver);
  all.add<std::uint64_t>(RDMA_NLDEV_ATTR_NODE_GUID, be64toh(facts.device.node_guid));
  all.add<std::uint64_t>(RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, be64toh(facts.device.sys_image_guid));
  all.add<std::uint8_t>(RDMA_NLDEV_ATTR_DEV_NODE_TYPE, facts.node_type);
  all.add_text(RDMA_NLDEV_ATTR_DEV_PROTOCOL, facts.node_type == IBV_NODE_RNIC ? "iw"
                                             : is_infiniband(facts)           ? "ib"
                                                                              : "roce");
  return all;
}

Attributes port_attributes(const Facts& facts) {
  const ibv_port_attr& port = facts.port;
  Attributes all = identity(facts);
  if (is_infiniband(facts)) {
    all.add<std::uint64_t>(RDMA_NLDEV_ATTR_CAP_FLAGS, port.port_cap_flags);
    all.add<std::uint64_t>(RDMA_NLDEV_ATTR_SUBNET_PREFIX,
                           be64toh(facts.gids[0].gid.global.subnet_prefix));
    all.add<std::uint32_t>(RDMA_NLDEV_ATTR_LID, port.lid);
    all.add<std::uint32_t>(RDMA_NLDEV_ATTR_SM_LID, port.sm_lid);
    all.add<std::uint8_t>(RDMA_NLDEV_ATTR_LMC, port.lmc);
  }
  all.add<std::uint8_t>(RDMA_NLDEV_ATTR_PORT_STATE, port.state);
  all.add<std::uint8_t>(RDMA_NLDEV_ATTR_PORT_PHYS_STATE, port.phys_state);
  if (const std::string& interface = facts.interface; !interface.empty()) {
    all.add<std::uint32_t>(RDMA_NLDEV_ATTR_NDEV_INDEX, if_nametoindex(interface.c_str()));
    all.add_text(RDMA_NLDEV_ATTR_NDEV_NAME, interface);
  }
  return all;
}

/// One message for each.
Result<std::vector<Attributes>> answer(const nlmsghdr& header, std::string_view asked,
                                       const std::vector<Facts>& devices) {
  if (RDMA_NL_GET_CLIENT(header.nlmsg_type) != RDMA_NL_NLDEV) return fail(EINVAL);
  const auto device = std::ranges::find(
      devices, number_among(asked, RDMA_NLDEV_ATTR_DEV_INDEX).value_or(UINT32_MAX), &Facts::index);
  const bool dumps = (header.nlmsg_flags & NLM_F_DUMP) == NLM_F_DUMP;
  switch (RDMA_NL_GET_OP(header.nlmsg_type)) {
    case RDMA_NLDEV_CMD_GET: {
      if (!dumps && device == devices.end()) return fail(EINVAL);
      if (!dumps) return std::vector{device_attributes(*device)};
      std::vector<Attributes> all(devices.size());
      std::ranges::transform(devices, all.begin(), device_attributes);
      return all;
    }
    case RDMA_NLDEV_CMD_PORT_GET:
      if (device == devices.end() ||
          (!dumps && number_among(asked, RDMA_NLDEV_ATTR_PORT_INDEX) != only_port))
        return fail(EINVAL);
      return std::vector{port_attributes(*device)};
    case RDMA_NLDEV_CMD_SYS_GET: {
      Attributes all;
      all.add<std::uint8_t>(RDMA_NLDEV_SYS_ATTR_NETNS_MODE, 0);  // each namespace has its own
      constexpr std::uint16_t copy_on_fork = 93;                 // which older headers do not name
      all.add<std::uint8_t>(copy_on_fork, 1);
      return std::vector{all};
    }
    default:
      return fail(EOPNOTSUPP);
  }
}

}  // namespace

std::vector<std::string> answer_netlink(std::string_view requests, std::uint32_t port_id,
                                        const std::vector<Facts>& devices) {
  std::vector<std::string> datagrams;
  for (;;) {
    const auto header = value_in<nlmsghdr>(requests);
    if (header.nlmsg_len < sizeof header || header.nlmsg_len > requests.size()) return datagrams;
    const auto reply = [&](std::uint16_t type, std::uint16_t flags, std::string_view body) {
      const nlmsghdr envelope{static_cast<std::uint32_t>(sizeof header + body.size()), type, flags,
                              header.nlmsg_seq, port_id};
      datagrams.emplace_back(view_of(envelope)).append(body);
    };
    const bool dumps = (header.nlmsg_flags & NLM_F_DUMP) == NLM_F_DUMP;
    const Result<std::vector<Attributes>> found =
        answer(header, requests.substr(sizeof header, header.nlmsg_len - sizeof header), devices);
    for (std::size_t index = 0; found && index < found->size(); ++index)
      reply(header.nlmsg_type, dumps ? NLM_F_MULTI : 0, (*found)[index].bytes);
    if (found && dumps) {
      reply(NLMSG_DONE, NLM_F_MULTI, view_of(0));
    } else if (!found || (header.nlmsg_flags & NLM_F_ACK) != 0) {
      reply(NLMSG_ERROR, NLM_F_CAPPED, view_of(nlmsgerr{found ? 0 : -found.error().value, header}));
    }
    requests.remove_prefix(std::min<std::size_t>(NLMSG_ALIGN(header.nlmsg_len), requests.size()));
  }
}

}  // namespace weft::abi::sysfs
