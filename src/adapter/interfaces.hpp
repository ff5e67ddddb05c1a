// The port as this host's network interfaces shape it.
#pragma once

#include <vector>

#include "base/result.hpp"
#include "base/settings.hpp"
#include "verbs/port.hpp"

namespace weft::adapter {

struct HostAddress {
  IpAddress ip;
  std::uint32_t interface_index;
  std::string interface;
  std::uint32_t mtu;
};

struct HostSurvey {
  /// The same for all processes that can reach each other locally, and different between hosts.
  std::uint64_t guid;
  /// Of the interfaces that are up, the one that peers would most likely use first.
  /// Never empty: with no interface up, it has 127.0.0.1.
  std::vector<HostAddress> addresses;
};

// These make do without what a sandbox hides. They fail only in a shortage, when the answer would
// differ from that of the host's other processes.
Result<std::uint64_t> host_guid();
Result<HostSurvey> survey_host();

/// The largest path MTU whose RoCE v2 packets fit a link's MTU.
ibv_mtu path_mtu_within(std::uint32_t link_mtu);

verbs::Dialect dialect_for(const Settings& settings);

/// Programs hard-code GID index 0, 1 or 3, so the first four all hold the first address.
/// An address that `previous` has keeps its index.
verbs::Port describe_port(const Settings& settings, const HostSurvey& host,
                          const verbs::Port* previous = nullptr);

}  // namespace weft::adapter
