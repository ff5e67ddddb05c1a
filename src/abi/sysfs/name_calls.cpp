// `realpath`, `readlink` and extended attributes. The view has no attributes, but `ls -l` takes
// ENOENT from those calls to mean that the file is missing.
#include <fcntl.h>
#include <sys/types.h>

#include <cstring>

#include "abi/sysfs/interpose.hpp"

namespace weft::abi::sysfs {
namespace {

using std::size_t;

/// `buffer` is null or holds PATH_MAX bytes, far more than any path in the view.
char* resolve(auto next, const char* path, char* buffer) {
  return route(AT_FDCWD, path, next, [&](const Node& node) {
    if (buffer == nullptr) return strdup(node.path.c_str());
    return static_cast<char*>(std::memcpy(buffer, node.path.c_str(), node.path.size() + 1));
  });
}

template <class... Rest>
ssize_t get_attribute(auto next, const char* path, Rest... rest) {
  return route(
      AT_FDCWD, path, [&](const char* real) { return next(real, rest...); },
      [&](const Node&) { return failing<ssize_t>(ENODATA); });
}

ssize_t tell_link(const Node& node, char* buffer, size_t size) noexcept try {
  if (node.kind != Kind::link || size == 0) return failing<ssize_t>(EINVAL);
  return static_cast<ssize_t>(text_of_link(node).copy(buffer, size));
} catch (const std::bad_alloc&) {
  return failing<ssize_t>(ENOMEM);
}

template <class... Room>
ssize_t read_link(auto next, const char* path, char* buffer, size_t size, Room... room) {
  return route(
      AT_FDCWD, path, [&](const char* real) { return next(real, buffer, size, room...); },
      [&](const Node& node) {
        return tell_link(node, buffer, std::min({size, room...}));
      },
      Last::kept);
}

template <class... Room>
ssize_t read_link_below(auto next, int folder, const char* path, char* buffer, size_t size,
                        Room... room) {
  return route(
      folder, path, [&](const char* real) { return next(folder, real, buffer, size, room...); },
      [&](const Node& node) {
        return tell_link(node, buffer, std::min({size, room...}));
      },
      Last::kept);
}

ssize_t list_attributes(auto next, const char* path, char* names, size_t size) {
  return route(
      AT_FDCWD, path, [&](const char* real) { return next(real, names, size); },
      [](const Node&) { return ssize_t{0}; });
}

}  // namespace

WEFT_INTERPOSE(char*, canonicalize_file_name, const char* path) {
  return resolve(WEFT_NEXT(canonicalize_file_name), path, nullptr);
}

WEFT_INTERPOSE(char*, realpath, const char* path, char* buffer) {
  // Before glibc 2.36, `dlsym` finds the oldest `realpath`, which refuses a null buffer.
  if (buffer == nullptr) return resolve(WEFT_NEXT(canonicalize_file_name), path, nullptr);
  return resolve([&](const char* real) { return WEFT_NEXT(realpath)(real, buffer); }, path, buffer);
}

WEFT_INTERPOSE(char*, __realpath_chk, const char* path, char* buffer, size_t room) {
  return resolve([&](const char* real) { return WEFT_NEXT(__realpath_chk)(real, buffer, room); },
                 path, buffer);
}

WEFT_INTERPOSE(ssize_t, readlink, const char* path, char* buffer, size_t size) {
  return read_link(WEFT_NEXT(readlink), path, buffer, size);
}

WEFT_INTERPOSE(ssize_t, __readlink_chk, const char* path, char* buffer, size_t size, size_t room) {
  return read_link(WEFT_NEXT(__readlink_chk), path, buffer, size, room);
}

WEFT_INTERPOSE(ssize_t, readlinkat, int folder, const char* path, char* buffer, size_t size) {
  return read_link_below(WEFT_NEXT(readlinkat), folder, path, buffer, size);
}

WEFT_INTERPOSE(ssize_t, __readlinkat_chk, int folder, const char* path, char* buffer, size_t size,
               size_t room) {
  return read_link_below(WEFT_NEXT(__readlinkat_chk), folder, path, buffer, size, room);
}

WEFT_INTERPOSE(ssize_t, getxattr, const char* path, const char* name, void* value, size_t size) {
  return get_attribute(WEFT_NEXT(getxattr), path, name, value, size);
}

WEFT_INTERPOSE(ssize_t, lgetxattr, const char* path, const char* name, void* value, size_t size) {
  return get_attribute(WEFT_NEXT(lgetxattr), path, name, value, size);
}

WEFT_INTERPOSE(ssize_t, listxattr, const char* path, char* names, size_t size) {
  return list_attributes(WEFT_NEXT(listxattr), path, names, size);
}

WEFT_INTERPOSE(ssize_t, llistxattr, const char* path, char* names, size_t size) {
  return list_attributes(WEFT_NEXT(llistxattr), path, names, size);
}

}  // namespace weft::abi::sysfs
