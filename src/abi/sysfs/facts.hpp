// What the sysfs view shows of the adapter.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::abi::sysfs {

inline constexpr std::string_view device_name = "weft0";
inline constexpr std::string_view character_device_name = "uverbs0";

struct GidFacts {
  ibv_gid gid;            // all zero for an unused index
  std::string interface;  // empty for an unused index and on an InfiniBand link
};

struct CounterFacts {
  std::string_view path;  // below the port's folder, such as "counters/port_xmit_data"
  std::uint64_t value;
};

struct Facts {
  ibv_device_attr device;
  ibv_port_attr port;
  ibv_node_type node_type;
  std::vector<GidFacts> gids;  // gids[0] names the interface under device/net/
  std::vector<CounterFacts> counters;
};

/// Works whether or not the device is open. Takes the adapter's lock, and may itself open files
/// outside the view. Gives nothing if the settings are invalid, since there is then no device.
std::optional<Facts> current_facts();

}  // namespace weft::abi::sysfs
