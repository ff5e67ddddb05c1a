// The devices, as the settings and this host's interfaces shape them.
#pragma once

#include "adapter/interfaces.hpp"
#include "verbs/port.hpp"

namespace weft::adapter {

/// The largest path MTU whose RoCE v2 packets fit a link's MTU.
ibv_mtu path_mtu_within(std::uint32_t link_mtu);

verbs::Dialect dialect_for(const Settings& settings);

// These two fail, and explain, if the host cannot have the devices that the settings ask for.
Result<std::vector<verbs::Port>> make_ports(const Settings& settings, const HostSurvey& host);
/// It looks at the host only if it must.
Result<std::vector<std::string>> names_of_devices(const Settings& settings);

/// Gives `port` as its interface now is. Programs hard-code GID index 0, 1 or 3, so the first four
/// all hold the first address. An address keeps its index.
verbs::Port follow_host(verbs::Port port, const Settings& settings, const HostSurvey& host);

/// Does nothing if the table has the address, or is full.
void add_gid(verbs::Port& port, const HostAddress& address);

}  // namespace weft::adapter
