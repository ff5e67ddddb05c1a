// The files and folders of the view, as a snapshot of the adapter.
#pragma once

#include <dirent.h>

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "abi/sysfs/facts.hpp"

namespace weft::abi::sysfs {

/// The folders that the view grafts onto real ones. Whatever else lies in a real folder of the same
/// name can still be reached by its name.
inline constexpr std::array<std::string_view, 11> grafts{"/dev/infiniband",
                                                         "/sys/class/infiniband",
                                                         "/sys/class/infiniband_verbs",
                                                         "/sys/class/misc/rdma_cm",
                                                         "/sys/devices/virtual/infiniband",
                                                         "/sys/devices/virtual/infiniband_verbs",
                                                         "/sys/devices/virtual/misc/rdma_cm",
                                                         "/sys/module/ib_core",
                                                         "/sys/module/ib_uverbs",
                                                         "/sys/module/rdma_cm",
                                                         "/sys/module/rdma_ucm"};

constexpr std::string_view parent_of(std::string_view path) {
  return path.substr(0, path.rfind('/'));
}
constexpr std::string_view name_of(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

enum class Kind : unsigned char {
  file = DT_REG,
  folder = DT_DIR,
  link = DT_LNK,
  character_device = DT_CHR,
};

struct Entry {
  std::string name;
  Kind kind;
  std::uint64_t inode;
};

struct Node {
  std::string path;
  Kind kind;
  std::string content;         // of a file; of a link, the absolute path that it leads to
  std::vector<Entry> entries;  // of a folder, with "." and ".."
};

/// Keyed by absolute, normal path.
using Tree = std::map<std::string, Node, std::less<>>;

Tree build_tree(const std::vector<Facts>& devices);

/// What `readlink` gives: as in sysfs, a path that is relative.
std::string text_of_link(const Node& link);

/// Depends on the path alone, so it outlives a snapshot. It is never 0 and is below 10^9.
std::uint32_t inode_of(std::string_view path);

}  // namespace weft::abi::sysfs
