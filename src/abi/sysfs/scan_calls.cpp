// The `scandir` family and `glob`. libc's own read folders through calls that cannot be interposed.
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>

#include <cstdlib>

#include "abi/sysfs/descriptor.hpp"
#include "abi/sysfs/interpose.hpp"
#include "abi/sysfs/listing.hpp"
#include "base/no_cancel.hpp"

namespace weft::abi::sysfs {
namespace {

using Filter = int (*)(const dirent*);
using Order = int (*)(const dirent**, const dirent**);

int compare(const void* left, const void* right, void* order) {
  const dirent* first = *static_cast<dirent* const*>(left);
  const dirent* second = *static_cast<dirent* const*>(right);
  return (*static_cast<Order*>(order))(&first, &second);
}

/// The caller frees each record and the array, so both come from `malloc`.
int scan(const Node& node, dirent*** result, Filter filter, Order order) {
  if (node.kind != Kind::folder) return failing<int>(ENOTDIR);
  const NoCancel uninterrupted;
  auto** const records = static_cast<dirent**>(std::calloc(node.entries.size(), sizeof(void*)));
  if (records == nullptr) return failing<int>(ENOMEM);
  int count = 0;
  for (const Entry& entry : node.entries) {
    const dirent record = record_of(entry);
    if (filter != nullptr && filter(&record) == 0) continue;
    records[count] = static_cast<dirent*>(std::malloc(sizeof record));
    if (records[count] == nullptr) {
      while (count > 0) std::free(records[--count]);
      std::free(records);
      return failing<int>(ENOMEM);
    }
    *records[count++] = record;
  }
  if (order != nullptr) qsort_r(records, count, sizeof(void*), compare, &order);
  *result = records;
  return count;
}

int scan_path(auto next, const char* path, dirent*** result, Filter filter, Order order) {
  return route(
      AT_FDCWD, path, [&](const char* real) { return next(real, result, filter, order); },
      [&](const Node& node) { return scan(node, result, filter, order); });
}

int scan_below(auto next, int folder, const char* path, dirent*** result, Filter filter,
               Order order) {
  return route(
      folder, path, [&](const char* real) { return next(folder, real, result, filter, order); },
      [&](const Node& node) { return scan(node, result, filter, order); });
}

bool may_match_in_view(std::string_view pattern) {
  const auto is_near = [](std::string_view path) {
    return path.starts_with("/sys") || path.starts_with("/dev");
  };
  if (pattern.starts_with('/')) return is_near(pattern);
  const KeepErrno keep;
  return inode_behind(AT_FDCWD) != 0 || is_near(real_path_of(AT_FDCWD));
}

/// The C library does the matching, and is told to look through the interposed calls.
int match(auto next, const char* pattern, int flags, auto on_error, glob_t* result) {
  if (pattern == nullptr || result == nullptr || (flags & GLOB_ALTDIRFUNC) != 0 ||
      !may_match_in_view(pattern))
    return next(pattern, flags, on_error, result);
  result->gl_opendir = [](const char* path) -> void* { return opendir(path); };
  result->gl_readdir = [](void* stream) { return readdir(static_cast<DIR*>(stream)); };
  result->gl_closedir = [](void* stream) { closedir(static_cast<DIR*>(stream)); };
  result->gl_stat = [](const char* path, struct stat* status) { return stat(path, status); };
  result->gl_lstat = [](const char* path, struct stat* status) { return lstat(path, status); };
  const int outcome = next(pattern, flags | GLOB_ALTDIRFUNC, on_error, result);
  result->gl_flags &= ~GLOB_ALTDIRFUNC;
  return outcome;
}

using OnError = int (*)(const char*, int);

}  // namespace

WEFT_INTERPOSE(int, glob, const char* pattern, int flags, OnError on_error, glob_t* result) {
  return match(WEFT_NEXT(glob), pattern, flags, on_error, result);
}

WEFT_INTERPOSE(int, glob64, const char* pattern, int flags, OnError on_error, glob_t* result) {
  return match(WEFT_NEXT(glob64), pattern, flags, on_error, result);
}

WEFT_INTERPOSE(int, scandir, const char* path, dirent*** result, Filter filter, Order order) {
  return scan_path(WEFT_NEXT(scandir), path, result, filter, order);
}

WEFT_INTERPOSE(int, scandir64, const char* path, dirent*** result, Filter filter, Order order) {
  return scan_path(WEFT_NEXT(scandir64), path, result, filter, order);
}

WEFT_INTERPOSE(int, scandirat, int folder, const char* path, dirent*** result, Filter filter,
               Order order) {
  return scan_below(WEFT_NEXT(scandirat), folder, path, result, filter, order);
}

WEFT_INTERPOSE(int, scandirat64, int folder, const char* path, dirent*** result, Filter filter,
               Order order) {
  return scan_below(WEFT_NEXT(scandirat64), folder, path, result, filter, order);
}

}  // namespace weft::abi::sysfs
