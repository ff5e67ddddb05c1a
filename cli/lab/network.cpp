#include "lab/network.hpp"

#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "base/random.hpp"
#include "base/text.hpp"
#include "base/timers.hpp"
#include "base/unix_socket.hpp"
#include "lab/folder.hpp"
#include "lab/hosts.hpp"
#include "lab/iproute.hpp"

namespace weft::cli::lab {
namespace {

/// Of the bridges that partitions make, so that one command deletes them all.
constexpr int island_group = 1;

std::string switch_name(unsigned nic) { return text("switch{}", nic); }
std::string port_name(unsigned host, unsigned nic) { return text("port{}-{}", host, nic); }

/// Without a querier, snooping would drop multicast.
std::string bridge_lines(const std::string& name, int group) {
  return text(
      "link add name {0} group {1} type bridge mcast_snooping 0\n"
      "link set {0} up\n",
      name, group);
}

std::string host_lines(const Plan& plan, unsigned host) {
  std::string lines = "link set lo up\n";
  const bool has_ipv6 = access("/proc/net/if_inet6", F_OK) == 0;
  for (unsigned nic = 0; nic < plan.size.nics; ++nic) {
    const std::string name = nic_name(nic);
    // Linux reports the carrier of a veth up to a second late if both ends have the same index.
    lines += text(
        "link add name {0} index {1} mtu {2} type veth peer name {3} index {4} mtu {2} netns {5}\n",
        name, 100 + nic, plan.mtu, port_name(host, nic), 1000 + host * most_nics + nic,
        switch_room());
    // A veth carries a batch as one packet, which would be lost as one.
    if (plan.loss > 0) lines += text("link set {} gso_max_segs 1\n", name);
    lines += text("address add {}/24 dev {}\n", ipv4_of(host, nic), name);
    // The kernel would add a link-local address a moment later, which programs see as an event.
    if (has_ipv6) {
      lines += text(
          "link set {0} addrgenmode none\naddress add {1}/64 dev {0} nodad\n"
          "address add fe80::{2}:{3}/64 dev {0} nodad\n",
          name, ipv6_of(host, nic), nic + 1, host + 1);
    }
    lines += text("link set {} up\n", name);
  }
  return lines + text("route add 224.0.0.0/4 dev {}\n", nic_name(0));
}

/// It passes a whole batch at once, and queues what takes 5 ms.
std::string bucket_line(const Plan& plan, const std::string& device, std::string_view place) {
  if (plan.bits_per_second == 0) return {};
  const std::uint64_t per_millisecond = plan.bits_per_second / 8'000;
  return text("qdisc add dev {} {} tbf rate {}bit burst {} limit {}\n", device, place,
              plan.bits_per_second, std::max<std::uint64_t>(128 << 10, per_millisecond),
              std::max<std::uint64_t>(256 << 10, 5 * per_millisecond));
}

/// A packet leaves the switch once, so that is where it is delayed or lost.
std::string port_disciplines(const Plan& plan, const std::string& port) {
  if (plan.delay.count() == 0 && plan.loss == 0) return bucket_line(plan, port, "root");
  return text("qdisc add dev {} root handle 1: netem limit 100000 delay {:f}us loss {:f}%\n{}",
              port, plan.delay.count() / 1e3, 100 * plan.loss,
              bucket_line(plan, port, "parent 1:1"));
}

Outcome change_switches(const std::string& lines) {
  WEFT_CHECK(enter_switch_room());
  return run_batch("ip", lines);
}

/// Whether it is up, and the kernel has yet to act on its carrier.
bool is_starting(const Descriptor& socket, const std::string& interface) {
  ifreq request{};
  interface.copy(request.ifr_name, IFNAMSIZ - 1);
  return ioctl(socket.number(), SIOCGIFFLAGS, &request) == 0 &&
         (request.ifr_flags & (IFF_UP | IFF_RUNNING)) == IFF_UP;
}

/// A link drops packets until then, and a lost ARP request costs a second.
Outcome await_link(unsigned host, unsigned nic) {
  WEFT_CHECK(enter_switch_room());
  const Result<Descriptor> at_switch = unix_socket::open(SOCK_DGRAM);
  WEFT_CHECK(enter_network_of(host));
  const Result<Descriptor> at_host = unix_socket::open(SOCK_DGRAM);
  WEFT_CHECK(require(at_switch && at_host ? 0 : -1, "open a socket"));
  // The host may have taken its own end down, so that no carrier comes.
  const Instant give_up = Clock::now() + std::chrono::seconds{2};
  while ((is_starting(*at_switch, port_name(host, nic)) || is_starting(*at_host, nic_name(nic))) &&
         Clock::now() < give_up) {
    usleep(200);
  }
  return {};
}

Outcome await_links(Size size) {
  for (unsigned host = 0; host < size.hosts; ++host) {
    for (unsigned nic = 0; nic < size.nics; ++nic) WEFT_CHECK(await_link(host, nic));
  }
  return {};
}

std::string plug_line(unsigned host, unsigned nic) {
  return text("link set {} master {} up\n", port_name(host, nic), switch_name(nic));
}

}  // namespace

bool has_discipline(std::string_view name_and_settings) {
  return static_cast<bool>(run_batch(
      "tc", text("qdisc add dev lo root {}\nqdisc del dev lo root\n", name_and_settings)));
}

Outcome build_network(const Plan& plan, const std::function<Outcome(unsigned)>& on_each_host) {
  WEFT_CHECK(keep_switch_room());
  // The switches need no addresses, and would announce them to every host.
  if (access("/proc/net/if_inet6", F_OK) == 0)
    WEFT_CHECK(write_file("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1"));
  std::string switches;
  std::string disciplines;
  for (unsigned nic = 0; nic < plan.size.nics; ++nic) switches += bridge_lines(switch_name(nic), 0);
  for (unsigned host = 0; host < plan.size.hosts; ++host) {
    std::string buckets;
    for (unsigned nic = 0; nic < plan.size.nics; ++nic) {
      buckets += bucket_line(plan, nic_name(nic), "root");
      switches += plug_line(host, nic);
      disciplines += port_disciplines(plan, port_name(host, nic));
    }
    WEFT_CHECK(make_host(host));
    // An adapter answers only for its own addresses.
    if (plan.size.nics > 1) WEFT_CHECK(write_file("/proc/sys/net/ipv4/conf/all/arp_ignore", "1"));
    WEFT_CHECK(run_batch("ip", host_lines(plan, host)));
    WEFT_CHECK(run_batch("tc", buckets));
    WEFT_CHECK(on_each_host(host));
  }
  WEFT_CHECK(change_switches(switches));
  WEFT_CHECK(run_batch("tc", disciplines));
  return await_links(plan.size);
}

Outcome set_link(unsigned host, unsigned nic, bool up) {
  WEFT_CHECK(change_switches(text("link set {} {}\n", port_name(host, nic), up ? "up" : "down")));
  return up ? await_link(host, nic) : Outcome{};
}

Outcome partition(Size size, std::span<const unsigned> hosts) {
  std::string lines;
  for (unsigned nic = 0; nic < size.nics; ++nic) {
    const std::string island = text("island{:08x}", Random().next());
    lines += bridge_lines(island, island_group);
    for (const unsigned host : hosts)
      lines += text("link set {} master {}\n", port_name(host, nic), island);
  }
  return change_switches(lines);
}

Outcome heal(Size size) {
  std::string lines;
  for (unsigned host = 0; host < size.hosts; ++host) {
    for (unsigned nic = 0; nic < size.nics; ++nic) lines += plug_line(host, nic);
  }
  // Deleting a group that is empty is an error.
  lines += bridge_lines("island", island_group) + text("link delete group {}\n", island_group);
  WEFT_CHECK(change_switches(lines));
  return await_links(size);
}

}  // namespace weft::cli::lab
