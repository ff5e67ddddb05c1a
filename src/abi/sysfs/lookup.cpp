#include "abi/sysfs/lookup.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <exception>
#include <optional>
#include <utility>

#include "abi/sysfs/descriptor.hpp"
#include "abi/sysfs/interpose.hpp"
#include "base/no_cancel.hpp"
#include "base/text.hpp"

namespace weft::abi::sysfs {
namespace {

using Where = Target::Where;

constexpr auto graft_names = [] {
  std::array<std::string_view, grafts.size()> names;
  std::ranges::transform(grafts, names.begin(), name_of);
  return names;
}();

/// A loop of our own, since a sanitizer's `strncmp` may not be ready yet.
bool begins_with(const char* path, std::string_view prefix) {
  for (const char expected : prefix) {
    if (*path++ != expected) return false;
  }
  return true;
}

bool names_a_graft(const char* path) {
  for (const char* name = path; *name != '\0'; ++name) {
    if (name != path && name[-1] != '/') continue;
    for (const std::string_view graft : graft_names) {
      if (begins_with(name, graft) && (name[graft.size()] == '/' || name[graft.size()] == '\0'))
        return true;
    }
  }
  return false;
}

bool is_grafted(std::string_view path) {
  return std::ranges::any_of(grafts, [&](std::string_view graft) {
    return path.starts_with(graft) && (path.size() == graft.size() || path[graft.size()] == '/');
  });
}

Target nowhere(int error) { return {.where = Where::nowhere, .error = error}; }
Target elsewhere(std::string path) { return {Where::elsewhere, Node{.path = std::move(path)}}; }

/// Follows a path name by name. The adapter is asked only once that leads into the view.
class Walk {
 public:
  Target from(int folder, std::string_view path, Last last) {
    if (path.starts_with('/')) return along(path, last);
    const std::uint32_t inode = inode_behind(folder);
    if (inode == 0) {
      at_ = real_path_of(folder);
      if (at_.empty()) return {};
      if (at_ == "/") at_.clear();
      return along(path, last);
    }
    if (!load()) return {};
    const auto base = std::ranges::find_if(
        *tree_, [&](const auto& entry) { return inode_of(entry.first) == inode; });
    if (base == tree_->end()) return nowhere(ENOENT);
    at_ = base->first;
    node_ = &base->second;
    return path.empty() ? arrive() : along(path, last);
  }

 private:
  Target along(std::string_view path, Last last) {
    for (bool more = true; more;) {
      const std::string_view name = path.substr(0, path.find('/'));
      more = name.size() != path.size();
      path.remove_prefix(name.size() + (more ? 1 : 0));
      if (node_ != nullptr && node_->kind != Kind::folder) return nowhere(ENOTDIR);
      if (name == "..") {
        at_.resize(at_.empty() ? 0 : at_.rfind('/'));
      } else if (!name.empty() && name != ".") {
        at_.append("/").append(name);
      }
      if (is_grafted(at_) && !load()) return {};
      find();
      if (node_ == nullptr && is_grafted(at_))
        return elsewhere(more ? at_.append("/").append(path) : at_);
      if (node_ != nullptr && node_->kind == Kind::link && (more || last == Last::followed)) {
        at_ = node_->content;
        find();
      }
    }
    return arrive();
  }

  Target arrive() {
    if (!tree_) return {};
    // A path may pass through the view and leave it.
    if (node_ == nullptr) return elsewhere(at_.empty() ? "/" : at_);
    if (node_->kind == Kind::character_device) return elsewhere("/dev/null");
    return {Where::inside, std::move(*node_)};
  }

  bool load() {
    if (tree_) return true;
    if (const auto facts = current_facts()) tree_ = build_tree(*facts);
    return tree_.has_value();
  }

  void find() {
    node_ = nullptr;
    if (!is_grafted(at_)) return;
    if (const auto found = tree_->find(at_); found != tree_->end()) node_ = &found->second;
  }

  std::optional<Tree> tree_;
  std::string at_;  // absolute and normal; empty for the root
  Node* node_ = nullptr;
};

}  // namespace

bool may_be_in_view(int folder, const char* path) noexcept {
  if (path == nullptr) return false;
  if (*path != '/') {
    return names_a_graft(path) ||
           ((*path != '\0' || folder != AT_FDCWD) && inode_behind(folder) != 0);
  }
  while (*path == '/') ++path;
  return (begins_with(path, "sys/") || begins_with(path, "dev/")) && names_a_graft(path);
}

Target look_up(int folder, const char* path, Last last) noexcept {
  const KeepErrno keep;
  const NoCancel uninterrupted;
  try {
    return Walk().from(folder, path, last);
  } catch (const std::exception&) {
    return nowhere(ENOMEM);
  }
}

std::string real_path_of(int folder) {
  // The view begins near the root, so a longer path is of no interest.
  std::array<char, 64> path{};
  const long length = folder == AT_FDCWD ? syscall(SYS_getcwd, path.data(), path.size())
                                         : syscall(SYS_readlinkat, AT_FDCWD,
                                                   text("/proc/thread-self/fd/{}", folder).c_str(),
                                                   path.data(), path.size());
  return length > 0 && path[0] == '/' && path.back() == '\0' ? path.data() : "";
}

}  // namespace weft::abi::sysfs
