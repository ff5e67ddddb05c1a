#include "abi/sysfs/lookup.hpp"

#include <fcntl.h>

#include <cerrno>
#include <exception>
#include <optional>
#include <utility>

#include "abi/sysfs/descriptor.hpp"
#include "abi/sysfs/interpose.hpp"
#include "base/no_cancel.hpp"

namespace weft::abi::sysfs {
namespace {

using Where = Target::Where;

/// A loop of our own, since a sanitizer's `strncmp` may not be ready yet.
bool begins_with(const char* path, std::string_view prefix) {
  for (const char expected : prefix) {
    if (*path++ != expected) return false;
  }
  return true;
}

/// The view has no symbolic links, so "." and ".." can be resolved by spelling.
std::string normal_form(std::string_view path) {
  std::string normal;
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    if (name == "..") {
      if (!normal.empty()) normal.resize(normal.rfind('/'));
    } else if (!name.empty() && name != ".") {
      normal.append("/").append(name);
    }
  }
  return normal.empty() ? "/" : normal;
}

/// The first name in `path` below `root`: empty for the root itself, nothing if it is not below.
std::optional<std::string_view> name_below(std::string_view root, std::string_view path) {
  if (!path.starts_with(root)) return std::nullopt;
  path.remove_prefix(root.size());
  if (path.empty()) return path;
  if (path.front() != '/') return std::nullopt;
  return path.substr(1, path.find('/', 1) - 1);
}

/// The three roots and Weft's names in them. The files of a real adapter stay reachable by name.
bool is_ours(std::string_view path) {
  if (const auto name = name_below(device_class, path)) {
    return name->empty() || *name == device_name;
  }
  if (const auto name = name_below(verbs_class, path)) {
    return name->empty() || *name == character_device_name || *name == "abi_version";
  }
  const auto name = name_below(device_nodes, path);
  return name && (name->empty() || *name == character_device_name);
}

Target nowhere(int error) { return {.where = Where::nowhere, .error = error}; }
Target elsewhere(std::string path) { return {Where::elsewhere, Node{.path = std::move(path)}}; }

Target find(Tree& tree, std::string_view spelling) {
  std::string path = normal_form(spelling);
  if (!is_ours(path)) return elsewhere(std::move(path));
  const auto found = tree.find(path);
  if (found == tree.end()) {
    const auto parent = tree.find(path.substr(0, path.rfind('/')));
    return nowhere(parent != tree.end() && parent->second.kind != Kind::folder ? ENOTDIR : ENOENT);
  }
  Node& node = found->second;
  if (node.kind != Kind::folder && (spelling.ends_with('/') || spelling.ends_with("/."))) {
    return nowhere(ENOTDIR);
  }
  if (node.kind == Kind::character_device) return elsewhere("/dev/null");
  return {Where::inside, std::move(node)};
}

Target resolve_absolute(std::string_view path) {
  // A path may also pass through the view and leave by "..".
  if (!is_ours(normal_form(path.substr(0, path.find("/.."))))) return {};
  const std::optional<Facts> facts = current_facts();
  if (!facts) return {};
  Tree tree = build_tree(*facts);
  return find(tree, path);
}

Target resolve_relative(int folder, std::string_view path) {
  const std::uint32_t inode = inode_behind(folder);
  const std::optional<Facts> facts = inode == 0 ? std::nullopt : current_facts();
  if (!facts) return {};
  Tree tree = build_tree(*facts);
  for (const auto& [base, node] : tree) {
    if (inode_of(base) != inode) continue;
    return find(tree, path.empty() ? base : std::string(base).append("/").append(path));
  }
  return nowhere(ENOENT);
}

}  // namespace

bool may_be_in_view(int folder, const char* path) noexcept {
  if (path == nullptr) return false;
  if (*path == '/') return begins_with(path, device_class) || begins_with(path, device_nodes);
  return folder != AT_FDCWD && inode_behind(folder) != 0;
}

Target look_up(int folder, const char* path) noexcept {
  const KeepErrno keep;
  const NoCancel uninterrupted;
  try {
    return *path == '/' ? resolve_absolute(path) : resolve_relative(folder, path);
  } catch (const std::exception&) {
    return nowhere(ENOMEM);
  }
}

}  // namespace weft::abi::sysfs
