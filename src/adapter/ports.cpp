#include "adapter/ports.hpp"

#include <algorithm>

#include "inspect/explain.hpp"
#include "transport/iwarp/dialect.hpp"

namespace weft::adapter {
namespace {

constexpr std::size_t aliased_indices = 4;

IpAddress infiniband_gid(std::uint64_t guid) {
  IpAddress gid{{0xFE, 0x80}};
  for (std::size_t index = 0; index < 8; ++index) gid.bytes[15 - index] = guid >> 8 * index;
  return gid;
}

verbs::GidEntry entry_for(const HostAddress& address) {
  return {address.ip, address.interface.index, address.interface.name};
}

/// Whether it has one that means something beyond its own link.
bool has_real_address(const HostSurvey& host, std::uint32_t interface_index) {
  return std::ranges::any_of(host.addresses, [&](const HostAddress& address) {
    return address.interface.index == interface_index && !address.ip.is_loopback() &&
           !address.ip.is_link_local();
  });
}

/// A device stays on its interface while that has an address, so that a lost carrier shows.
HostInterface main_interface_for(const verbs::Port& port, const HostSurvey& host) {
  const auto own = std::ranges::find(host.interfaces, port.interface_index, &HostInterface::index);
  const HostInterface& best = host.addresses.front().interface;
  if (own == host.interfaces.end()) return best;
  const bool is_on_loopback = port.gids[0].gid.is_loopback();
  return has_real_address(host, own->index) || (is_on_loopback && !best.has_carrier) ? *own : best;
}

/// One that has gone has no carrier.
HostInterface named_interface_for(const verbs::Port& port, const HostSurvey& host) {
  const auto own = std::ranges::find(host.interfaces, port.interface, &HostInterface::name);
  return own != host.interfaces.end() ? *own : HostInterface{.name = port.interface};
}

void fill_gid_table(verbs::Port& port, const HostSurvey& host) {
  const bool is_real = has_real_address(host, port.interface_index);
  std::vector<HostAddress> own;
  std::vector<verbs::GidEntry> lasting;
  for (const HostAddress& address : host.addresses) {
    const bool is_own = address.interface.index == port.interface_index;
    if (address.ip.is_loopback() && (is_real || !is_own)) continue;
    if (is_own) own.push_back(address);
    // Those of other interfaces are there because rdma_cm has used them.
    if (is_own || port.roams) lasting.push_back(entry_for(address));
  }
  for (verbs::GidEntry& entry : port.gids) {
    if (std::ranges::count(lasting, entry) == 0) entry = {};
  }
  if (!port.gids[0].used() && !own.empty())
    std::fill_n(port.gids.begin(), aliased_indices, entry_for(own.front()));
  for (const HostAddress& address : own) add_gid(port, address);
}

/// An empty name stands for the main interface.
Result<std::vector<std::string>> interfaces_for(const DeviceSpec& spec, const HostSurvey& host) {
  std::vector<std::string> wanted = spec.interfaces;
  std::string usable;
  for (const HostInterface& interface : host.interfaces) {
    if (!has_real_address(host, interface.index)) continue;
    if (spec.each) wanted.push_back(interface.name);
    usable += interface.name + ", ";
  }
  if (wanted.empty()) wanted.resize(spec.each ? 1 : spec.count());
  if (wanted.size() > most_devices) {
    return inspect::refuse(EINVAL,
                           "WEFT_DEVICES is 'each', and the host has {} interfaces; list up to {}",
                           wanted.size(), most_devices);
  }
  for (const std::string& name : wanted) {
    if (name.empty() || std::ranges::count(host.interfaces, name, &HostInterface::name) != 0)
      continue;
    return inspect::refuse(ENODEV, "WEFT_DEVICES names the interface '{}', and the host has {}lo",
                           name, usable);
  }
  return wanted;
}

Result<std::vector<std::string>> names_for(const DeviceSpec& spec, std::size_t devices) {
  Result<std::vector<std::string>, std::string> names = spec.names_for(devices);
  if (!names) return inspect::refuse(EINVAL, "{}", names.error());
  return std::move(*names);
}

}  // namespace

ibv_mtu path_mtu_within(std::uint32_t link_mtu) {
  // IPv6, UDP, BTH, XRC, the longest extension headers and the ICRC, as Linux reckons them.
  constexpr std::uint32_t overhead = 96;
  int code = IBV_MTU_4096;
  while (code > IBV_MTU_256 && wire::mtu_bytes(code) + overhead > link_mtu) --code;
  return static_cast<ibv_mtu>(code);
}

verbs::Dialect dialect_for(const Settings& settings) {
  return settings.wire == Wire::iwarp ? transport::iwarp::dialect : verbs::Dialect{};
}

Result<std::vector<verbs::Port>> make_ports(const Settings& settings, const HostSurvey& host) {
  WEFT_TRY(interfaces, interfaces_for(settings.devices, host));
  WEFT_TRY(names, names_for(settings.devices, interfaces.size()));
  std::vector<verbs::Port> ports;
  for (std::size_t index = 0; index < interfaces.size(); ++index) {
    verbs::Port port{.index = static_cast<std::uint8_t>(index),
                     .name = names[index],
                     .infiniband = settings.link == LinkLayer::infiniband,
                     .dialect = dialect_for(settings),
                     .guid = host.guid + index,
                     .roams = interfaces[index].empty(),
                     .interface = interfaces[index]};
    if (port.infiniband) {
      std::fill_n(port.gids.begin(), aliased_indices, verbs::GidEntry{infiniband_gid(port.guid)});
      port.lid = verbs::lid_of(port.gids[0].gid);
    }
    ports.push_back(follow_host(std::move(port), settings, host));
  }
  return ports;
}

Result<std::vector<std::string>> names_of_devices(const Settings& settings) {
  const DeviceSpec& spec = settings.devices;
  if (!spec.each && std::ranges::all_of(spec.interfaces, &std::string::empty))
    return names_for(spec, spec.count());
  WEFT_TRY(host, survey_host(settings));
  WEFT_TRY(interfaces, interfaces_for(spec, host));
  return names_for(spec, interfaces.size());
}

verbs::Port follow_host(verbs::Port port, const Settings& settings, const HostSurvey& host) {
  const HostInterface interface =
      port.roams ? main_interface_for(port, host) : named_interface_for(port, host);
  port.interface = interface.name;
  port.interface_index = interface.index;
  // On an InfiniBand link, the interface only gives rdma_cm its addresses.
  if (port.infiniband) return port;
  fill_gid_table(port, host);
  if (settings.wire == Wire::local) return port;
  port.has_carrier = interface.has_carrier;
  if (interface.mtu != 0) port.active_mtu = path_mtu_within(interface.mtu);
  return port;
}

void add_gid(verbs::Port& port, const HostAddress& address) {
  auto* const free = std::ranges::find(port.gids, false, &verbs::GidEntry::used);
  if (free != port.gids.end() && !port.index_of(address.ip)) *free = entry_for(address);
}

}  // namespace weft::adapter
