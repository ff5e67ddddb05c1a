// What the sysfs view shows of the adapter.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::abi::sysfs {

struct GidFacts {
  ibv_gid gid;            // all zero for an unused index
  std::string interface;  // empty for an unused index and on an InfiniBand link
};

struct CounterFacts {
  std::string_view path;  // below the port's folder, such as "counters/port_xmit_data"
  std::uint64_t value;
};

/// Of one device.
struct Facts {
  std::string name;
  std::uint32_t index;
  std::string interface;  // empty on an InfiniBand link
  ibv_device_attr device;
  ibv_port_attr port;
  ibv_node_type node_type;
  std::vector<GidFacts> gids;
  std::vector<CounterFacts> counters;
};

/// Works whether or not a device is open. Takes the adapter's lock, and may itself open files
/// outside the view. Gives nothing if the settings are invalid, since there is then no device.
std::optional<std::vector<Facts>> current_facts();

}  // namespace weft::abi::sysfs
