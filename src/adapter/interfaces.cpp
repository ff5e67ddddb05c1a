#include "adapter/interfaces.hpp"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <memory>

#include "base/descriptor.hpp"
#include "base/no_cancel.hpp"
#include "base/text.hpp"
#include "base/unix_socket.hpp"

namespace weft::adapter {
namespace {

// IFF_LOWER_UP, whose header cannot stand beside <net/if.h>. IFF_RUNNING follows it late.
constexpr unsigned carrier_flag = 1U << 16;

bool has_default_route(const std::string& routes, const std::string& interface) {
  return routes.find("\n" + interface + "\t00000000\t") != std::string::npos;
}

Result<std::string> read_unless_hidden(const std::string& path) {
  Result<std::string> contents = read_file(path);
  return contents || contents.error().is_shortage() ? std::move(contents) : std::string();
}

/// Such as docker0, which has an address all the time and a carrier only while a container runs.
bool leads_to_guests(const Descriptor& socket, ifreq request) {
  ethtool_drvinfo about{.cmd = ETHTOOL_GDRVINFO};
  request.ifr_data = reinterpret_cast<char*>(&about);
  ioctl(socket.number(), SIOCETHTOOL, &request);
  const std::string_view driver = about.driver;
  return driver == "bridge" || driver == "tun";
}

/// Nothing if it has just gone.
std::optional<HostInterface> examine(const Descriptor& socket, const std::string& name,
                                     unsigned flags) {
  ifreq mtu{};
  name.copy(mtu.ifr_name, IFNAMSIZ - 1);
  ifreq index = mtu;
  if (ioctl(socket.number(), SIOCGIFMTU, &mtu) != 0 ||
      ioctl(socket.number(), SIOCGIFINDEX, &index) != 0)
    return std::nullopt;
  const bool is_up = (flags & IFF_UP) != 0;
  const bool has_carrier = (flags & IFF_LOOPBACK) != 0 || (is_up && (flags & carrier_flag) != 0);
  return HostInterface{static_cast<std::uint32_t>(index.ifr_ifindex), name,
                       static_cast<std::uint32_t>(mtu.ifr_mtu), has_carrier,
                       !has_carrier && (!is_up || leads_to_guests(socket, index))};
}

Status list_interfaces(const std::vector<std::string>& named, HostSurvey& host) {
  const NoCancel guard;
  ifaddrs* list = nullptr;
  const Result<Descriptor> socket = unix_socket::open(SOCK_DGRAM);
  if (!socket || getifaddrs(&list) != 0) {
    const Errno error = socket ? Errno{errno} : socket.error();
    return error.is_shortage() ? fail(error) : Status{};
  }
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);
  std::map<std::string, std::optional<HostInterface>> examined;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    // An IPv4 address may carry a label, such as eth0:1.
    const std::string_view label = entry->ifa_name;
    const std::string name(label.substr(0, label.find(':')));
    const std::optional<SocketAddress> address = SocketAddress::from(entry->ifa_addr);
    if (!address && std::ranges::count(named, name) == 0) continue;
    const auto [place, is_new] = examined.try_emplace(name);
    std::optional<HostInterface>& interface = place->second;
    if (is_new) interface = examine(*socket, name, entry->ifa_flags);
    if (interface && is_new) host.interfaces.push_back(*interface);
    if (interface && address) host.addresses.push_back({address->ip, *interface});
  }
  return {};
}

}  // namespace

Result<std::uint64_t> host_guid() {
  WEFT_TRY(boot, read_unless_hidden("/proc/sys/kernel/random/boot_id"));
  struct stat network {};
  stat("/proc/thread-self/ns/net", &network);
  const std::uint64_t hash = std::hash<std::string>{}(text("{}{}", boot, network.st_ino));
  constexpr std::uint64_t locally_administered = std::uint64_t{0x02} << 56;
  return locally_administered | hash >> 16 << 8;
}

Result<HostSurvey> survey_host(const Settings& settings) {
  WEFT_TRY(guid, host_guid());
  HostSurvey host{guid};
  WEFT_CHECK(list_interfaces(settings.devices.interfaces, host));
  if (std::ranges::none_of(host.addresses, &IpAddress::is_loopback, &HostAddress::ip)) {
    const HostInterface loopback{.index = 1, .name = "lo", .mtu = 65536, .has_carrier = true};
    host.addresses.push_back({loopback_address(AF_INET), loopback});
    if (std::ranges::count(host.interfaces, loopback.index, &HostInterface::index) == 0)
      host.interfaces.push_back(loopback);
  }
  std::ranges::sort(host.interfaces, {}, &HostInterface::index);

  WEFT_TRY(routes, read_unless_hidden("/proc/net/route"));
  const auto rank = [&](const HostAddress& address) {
    const auto& [ip, interface] = address;
    return std::tuple(ip.is_link_local(), interface.is_idle, ip.is_loopback(),
                      !interface.has_carrier, !ip.is_v4(),
                      !has_default_route(routes, interface.name));
  };
  std::stable_sort(host.addresses.begin(), host.addresses.end(),
                   [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  return host;
}

}  // namespace weft::adapter
