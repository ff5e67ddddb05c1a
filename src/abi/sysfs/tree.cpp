// Names and formats follow Linux's Documentation/ABI/stable/sysfs-class-infiniband.
#include "abi/sysfs/tree.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.hpp"

namespace weft::abi::sysfs {
namespace {

/// Adds nodes below one folder, making the folders between as needed.
class Folder {
 public:
  Folder(Tree& tree, std::string_view root) : tree_(tree), node_(add(std::string(root))) {}

  Folder folder(std::string_view name) const { return {tree_, child(name, Kind::folder).path}; }
  void character_device(std::string_view name) const { child(name, Kind::character_device); }
  void link(std::string_view name, std::string target) const {
    child(name, Kind::link).content = std::move(target);
  }
  void file(std::string_view name, const std::string& line) const {
    child(name, Kind::file).content = line.empty() ? line : line + '\n';
  }

 private:
  Node& add(const std::string& path, Kind kind = Kind::folder) const {
    const auto [place, fresh] = tree_.try_emplace(path, Node{.path = path, .kind = kind});
    if (fresh && kind == Kind::folder) {
      place->second.entries = {{".", kind, inode_of(path)},
                               {"..", kind, inode_of(parent_of(path))}};
    }
    return place->second;
  }

  Node& child(std::string_view name, Kind kind) const {
    if (const std::size_t slash = name.find('/'); slash != std::string_view::npos) {
      return folder(name.substr(0, slash)).child(name.substr(slash + 1), kind);
    }
    const std::string path = text("{}/{}", node_.path, name);
    if (!tree_.contains(path)) node_.entries.push_back({std::string(name), kind, inode_of(path)});
    return add(path, kind);
  }

  Tree& tree_;
  Node& node_;
};

/// A GUID or GID, which is in network order: "fe80:0000:...".
template <class Identifier>
std::string in_groups(const Identifier& identifier) {
  const auto* const bytes = reinterpret_cast<const unsigned char*>(&identifier);
  std::string groups;
  for (std::size_t at = 0; at < sizeof identifier; at += 2) {
    groups += text("{}{:02x}{:02x}", at == 0 ? "" : ":", bytes[at], bytes[at + 1]);
  }
  return groups;
}

template <std::size_t count>
std::string numbered(unsigned value, const std::array<const char*, count>& names) {
  return text("{}: {}", value, value < count ? names[value] : "<unknown>");
}

std::string rate_of(const ibv_port_attr& port) {
  struct Speed {
    unsigned code;
    unsigned tenths_per_lane;
    const char* name;
  };
  constexpr std::array speeds{Speed{1, 25, "SDR"},    Speed{2, 50, "DDR"},    Speed{4, 100, "QDR"},
                              Speed{8, 100, "FDR10"}, Speed{16, 140, "FDR"},  Speed{32, 250, "EDR"},
                              Speed{64, 500, "HDR"},  Speed{128, 1000, "NDR"}};
  constexpr std::array<std::pair<unsigned, unsigned>, 4> widths{{{2, 4}, {4, 8}, {8, 12}, {16, 2}}};
  Speed speed = speeds[0];
  for (const Speed& known : speeds) {
    if (known.code == port.active_speed) speed = known;
  }
  unsigned lanes = 1;
  for (const auto& [code, count] : widths) {
    if (code == port.active_width) lanes = count;
  }
  const unsigned tenths = speed.tenths_per_lane * lanes;
  return text("{}{} Gb/sec ({}X {})", tenths / 10, tenths % 10 == 0 ? "" : ".5", lanes, speed.name);
}

void add_gids(const Folder& port, const Facts& facts) {
  const bool roce =
      facts.port.link_layer == IBV_LINK_LAYER_ETHERNET && facts.node_type == IBV_NODE_CA;
  for (std::size_t index = 0; index < facts.gids.size(); ++index) {
    const GidFacts& entry = facts.gids[index];
    const bool used = entry.gid.global.subnet_prefix != 0 || entry.gid.global.interface_id != 0;
    const char* const type = roce ? "RoCE v2" : "IB/RoCE v1";
    port.file(text("gids/{}", index), in_groups(entry.gid));
    // Linux lets these be opened for an unused index and fails the read. Here they are empty.
    port.file(text("gid_attrs/types/{}", index), used ? type : "");
    port.file(text("gid_attrs/ndevs/{}", index), entry.interface);
  }
}

void add_port(const Folder& port, const Facts& facts) {
  constexpr std::array states{"NOP", "DOWN", "INIT", "ARMED", "ACTIVE", "ACTIVE_DEFER"};
  constexpr std::array physical_states{
      "<unknown>", "Sleep", "Polling", "Disabled", "PortConfigurationTraining", "LinkUp"};
  const ibv_port_attr& attributes = facts.port;
  port.file("state", numbered(attributes.state, states));
  port.file("phys_state", numbered(attributes.phys_state, physical_states));
  port.file("rate", rate_of(attributes));
  port.file("link_layer",
            attributes.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" : "InfiniBand");
  port.file("lid", text("0x{:x}", attributes.lid));
  port.file("lid_mask_count", text("{}", attributes.lmc));
  port.file("sm_lid", text("0x{:x}", attributes.sm_lid));
  port.file("sm_sl", text("{}", attributes.sm_sl));
  port.file("cap_mask", text("0x{:08x}", attributes.port_cap_flags));
  port.file("pkeys/0", "0xffff");
  add_gids(port, facts);
  for (const CounterFacts& counter : facts.counters) {
    port.file(counter.path, text("{}", counter.value));
  }
}

/// Every CPU, as a mask in words of 32 bits with the highest first.
std::string mask_of(long cpus) {
  std::string mask = text("{:x}", (std::uint64_t{1} << ((cpus - 1) % 32 + 1)) - 1);
  for (long word = 0; word < (cpus - 1) / 32; ++word) mask += ",ffffffff";
  return mask;
}

/// What would be the PCI function. Software is equally near to every CPU.
void add_parent(const Folder& parent, const Facts& facts) {
  const long cpus = std::max(sysconf(_SC_NPROCESSORS_CONF), 1L);
  parent.file("numa_node", "-1");
  parent.file("local_cpus", mask_of(cpus));
  parent.file("local_cpulist", cpus == 1 ? "0" : text("0-{}", cpus - 1));
  if (facts.interface.empty()) return;
  const Folder interface = parent.folder("net").folder(facts.interface);
  interface.file("dev_id", "0x0");
  interface.file("dev_port", "0");
}

void add_device(const Folder& device, const Facts& facts) {
  device.file("node_type", facts.node_type == IBV_NODE_RNIC ? "4: RNIC" : "1: CA");
  device.file("node_guid", in_groups(facts.device.node_guid));
  device.file("sys_image_guid", in_groups(facts.device.sys_image_guid));
  device.file("node_desc", "Weft software RDMA adapter");
  device.file("fw_ver", facts.device.fw_ver);
  device.file("hw_rev", text("{:x}", facts.device.hw_ver));
  device.file("hca_type", "Weft");
  device.file("board_id", "Weft");
  device.file("uevent", text("NAME={}", facts.name));
  // As rxe names its interface.
  if (!facts.interface.empty()) device.file("parent", facts.interface);
  add_parent(device.folder("device"), facts);
  add_port(device.folder("ports/1"), facts);
}

/// Its folder lies among the virtual devices, and its class has a link to that.
Folder add_member(Tree& tree, std::string_view of_class, std::string_view name) {
  const std::string home = text("/sys/devices/virtual/{}", of_class);
  const std::string listing = text("/sys/class/{}", of_class);
  Folder(tree, listing).link(name, text("{}/{}", home, name));
  Folder member = Folder(tree, home).folder(name);
  member.link("subsystem", listing);
  return member;
}

/// /dev/null stands in for its node.
Folder add_character_device(Tree& tree, std::string_view of_class, std::string_view name) {
  Folder(tree, "/dev/infiniband").character_device(name);
  Folder member = add_member(tree, of_class, name);
  member.file("dev", "1:3");
  member.file("uevent", text("MAJOR=1\nMINOR=3\nDEVNAME=infiniband/{}\nDEVMODE=0666", name));
  return member;
}

}  // namespace

Tree build_tree(const std::vector<Facts>& devices) {
  Tree tree;
  const Folder even_if_empty(tree, "/sys/class/infiniband");
  for (const Facts& facts : devices) {
    add_device(add_member(tree, "infiniband", facts.name), facts);
    const Folder verbs =
        add_character_device(tree, "infiniband_verbs", text("uverbs{}", facts.index));
    verbs.file("ibdev", facts.name);
    verbs.file("abi_version", "1");
    add_parent(verbs.folder("device"), facts);
  }
  Folder(tree, "/sys/class/infiniband_verbs").file("abi_version", "6");
  add_character_device(tree, "misc", "rdma_cm").file("abi_version", "4");

  for (const std::string_view graft : grafts) {
    if (parent_of(graft) == "/sys/module") Folder(tree, graft).file("initstate", "live");
  }
  return tree;
}

std::string text_of_link(const Node& link) {
  constexpr std::string_view root = "/sys/";
  std::string climb;
  for (const char letter : std::string_view(link.path).substr(root.size()))
    climb += letter == '/' ? "../" : "";
  return climb + link.content.substr(root.size());
}

std::uint32_t inode_of(std::string_view path) {
  return std::hash<std::string_view>{}(path) % 999'999'999 + 1;
}

}  // namespace weft::abi::sysfs
