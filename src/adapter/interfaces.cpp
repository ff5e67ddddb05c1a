#include "adapter/interfaces.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <memory>

#include "base/descriptor.hpp"
#include "base/no_cancel.hpp"
#include "base/text.hpp"
#include "base/unix_socket.hpp"
#include "transport/iwarp/dialect.hpp"

namespace weft::adapter {
namespace {

constexpr std::size_t aliased_indices = 4;
constexpr std::uint16_t only_lid = 1;

bool has_default_route(const std::string& routes, const std::string& interface) {
  return routes.find("\n" + interface + "\t00000000\t") != std::string::npos;
}

IpAddress infiniband_gid(std::uint64_t guid) {
  IpAddress gid{{0xFE, 0x80}};
  for (std::size_t index = 0; index < 8; ++index) gid.bytes[15 - index] = guid >> 8 * index;
  return gid;
}

void fill_gid_table(verbs::Port& port, const std::vector<HostAddress>& addresses,
                    const verbs::Port* previous) {
  std::vector<verbs::GidEntry> entries;
  entries.reserve(addresses.size());
  for (const HostAddress& address : addresses)
    entries.push_back({address.ip, address.interface_index, address.interface});
  const auto current = [&](const verbs::GidEntry& entry) {
    return std::count(entries.begin(), entries.end(), entry) != 0;
  };

  if (previous != nullptr) {
    for (std::size_t index = 0; index < port.gids.size(); ++index) {
      if (current(previous->gids[index])) port.gids[index] = previous->gids[index];
    }
  }
  // A loopback address gives way to the first real one.
  if (!port.gids[0].used() || port.gids[0].gid.is_loopback())
    std::fill_n(port.gids.begin(), aliased_indices, entries.front());
  for (const verbs::GidEntry& entry : entries) {
    auto* const free = std::find_if(port.gids.begin(), port.gids.end(),
                                    [](const auto& gid) { return !gid.used(); });
    if (free != port.gids.end() && !port.index_of(entry.gid)) *free = entry;
  }
}

Result<std::string> read_unless_hidden(const std::string& path) {
  Result<std::string> contents = read_file(path);
  return contents || contents.error().is_shortage() ? std::move(contents) : std::string();
}

Result<std::vector<HostAddress>> read_host_addresses() {
  const NoCancel guard;
  std::vector<HostAddress> addresses;
  ifaddrs* list = nullptr;
  const Result<Descriptor> socket = unix_socket::open(SOCK_DGRAM);
  if (socket && getifaddrs(&list) == 0) {
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);
    for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
      const std::optional<SocketAddress> address = SocketAddress::from(entry->ifa_addr);
      if (!address || (entry->ifa_flags & IFF_UP) == 0) continue;
      // An IPv4 address may carry a label, such as eth0:1.
      const std::string_view label = entry->ifa_name;
      const std::string name(label.substr(0, label.find(':')));
      ifreq mtu{};
      name.copy(mtu.ifr_name, IFNAMSIZ - 1);
      ifreq index = mtu;
      if (ioctl(socket->number(), SIOCGIFMTU, &mtu) != 0 ||
          ioctl(socket->number(), SIOCGIFINDEX, &index) != 0)
        continue;
      addresses.push_back({address->ip, static_cast<std::uint32_t>(index.ifr_ifindex), name,
                           static_cast<std::uint32_t>(mtu.ifr_mtu)});
    }
  } else if (const Errno error = socket ? Errno{errno} : socket.error(); error.is_shortage()) {
    return fail(error);
  }
  if (addresses.empty()) addresses.push_back({loopback_address(AF_INET), 1, "lo", 65536});

  WEFT_TRY(routes, read_unless_hidden("/proc/net/route"));
  const auto rank = [&](const HostAddress& address) {
    return std::tuple(address.ip.is_link_local(), address.ip.is_loopback(), !address.ip.is_v4(),
                      !has_default_route(routes, address.interface));
  };
  std::stable_sort(addresses.begin(), addresses.end(),
                   [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  return addresses;
}

}  // namespace

Result<std::uint64_t> host_guid() {
  WEFT_TRY(boot, read_unless_hidden("/proc/sys/kernel/random/boot_id"));
  struct stat network {};
  stat("/proc/thread-self/ns/net", &network);
  const std::uint64_t hash = std::hash<std::string>{}(text("{}{}", boot, network.st_ino));
  constexpr std::uint64_t locally_administered = std::uint64_t{0x02} << 56;
  return locally_administered | hash >> 8;
}

Result<HostSurvey> survey_host() {
  WEFT_TRY(guid, host_guid());
  WEFT_TRY(addresses, read_host_addresses());
  return HostSurvey{guid, std::move(addresses)};
}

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

verbs::Port describe_port(const Settings& settings, const HostSurvey& host,
                          const verbs::Port* previous) {
  verbs::Port port{.infiniband = settings.link == LinkLayer::infiniband,
                   .dialect = dialect_for(settings),
                   .down = previous != nullptr && previous->down,
                   .guid = host.guid};
  if (port.infiniband) {
    port.lid = only_lid;
    port.gids[0].gid = infiniband_gid(port.guid);
    std::fill_n(port.gids.begin() + 1, aliased_indices - 1, port.gids[0]);
    return port;
  }
  fill_gid_table(port, host.addresses, previous);
  for (const HostAddress& address : host.addresses) {
    if (address.ip == port.gids[0].gid && settings.wire != Wire::local)
      port.active_mtu = path_mtu_within(address.mtu);
  }
  return port;
}

}  // namespace weft::adapter
