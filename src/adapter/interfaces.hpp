// This host's network interfaces and their addresses.
#pragma once

#include <vector>

#include "base/ip_address.hpp"
#include "base/result.hpp"
#include "base/settings.hpp"

namespace weft::adapter {

struct HostInterface {
  std::uint32_t index = 0;
  std::string name;
  std::uint32_t mtu = 0;
  bool has_carrier = false;
  /// It is switched off, or is a bridge or a tunnel that nothing is attached to.
  bool is_idle = false;
};

struct HostAddress {
  IpAddress ip;
  HostInterface interface;
};

struct HostSurvey {
  /// The same for all processes that can reach each other locally, and different between hosts.
  /// Its last byte is zero.
  std::uint64_t guid;
  /// The one that peers would most likely use comes first. There is always a loopback address.
  std::vector<HostAddress> addresses;
  /// Those that have an address or that the settings name, by their indices.
  std::vector<HostInterface> interfaces;
};

// These make do without what a sandbox hides. They fail only in a shortage, when the answer would
// differ from that of the host's other processes.
Result<std::uint64_t> host_guid();
Result<HostSurvey> survey_host(const Settings& settings);

}  // namespace weft::adapter
