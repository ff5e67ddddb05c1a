// The files and folders of the view, as a snapshot of the adapter.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "abi/sysfs/facts.hpp"

namespace weft::abi::sysfs {

inline constexpr std::string_view device_class = "/sys/class/infiniband";
inline constexpr std::string_view verbs_class = "/sys/class/infiniband_verbs";
inline constexpr std::string_view device_nodes = "/dev/infiniband";

enum class Kind { file, folder, character_device };

struct Entry {
  std::string name;
  Kind kind;
  std::uint32_t inode;
};

struct Node {
  std::string path;
  Kind kind;
  std::string content;         // of a file
  std::vector<Entry> entries;  // of a folder, with "." and ".."
};

/// Keyed by absolute, normal path.
using Tree = std::map<std::string, Node, std::less<>>;

Tree build_tree(const Facts& facts);

/// Depends on the path alone, so it outlives a snapshot. It is never 0 and is below 10^9.
std::uint32_t inode_of(std::string_view path);

}  // namespace weft::abi::sysfs
