// The `stat` and `access` families.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "abi/sysfs/descriptor.hpp"
#include "abi/sysfs/interpose.hpp"

namespace weft::abi::sysfs {
namespace {

using Stat = struct stat;
using Statx = struct statx;
static_assert(sizeof(Stat) == sizeof(struct stat64), "the 64 variants share the plain ones' code");

int report(const Node& node, Stat* status) {
  *status = status_of(node);
  return 0;
}

int report(const Node& node, Statx* extended) {
  const Stat status = status_of(node);
  *extended = {};
  extended->stx_mask = STATX_BASIC_STATS;
  extended->stx_blksize = status.st_blksize;
  extended->stx_nlink = status.st_nlink;
  extended->stx_mode = status.st_mode;
  extended->stx_ino = status.st_ino;
  extended->stx_size = status.st_size;
  extended->stx_dev_major = major(status.st_dev);
  extended->stx_dev_minor = minor(status.st_dev);
  return 0;
}

Last last_by(int flags) { return (flags & AT_SYMLINK_NOFOLLOW) != 0 ? Last::kept : Last::followed; }

int stat_path(auto next, const char* path, Stat* status, Last last = Last::followed) {
  return route(
      AT_FDCWD, path, [&](const char* real) { return next(real, status); },
      [&](const Node& node) { return report(node, status); }, last);
}

int stat_below(auto next, int folder, const char* path, Stat* status, int flags) {
  return route(
      folder, path, [&](const char* real) { return next(folder, real, status, flags); },
      [&](const Node& node) { return report(node, status); }, last_by(flags));
}

int stat_descriptor(auto next, int descriptor, Stat* status) {
  const int result = next(descriptor, status);
  if (result == 0) correct_status(*status);
  return result;
}

/// A C library shows `dlsym` either the call with a version, or from 2.33 on its successor.
template <class... Arguments>
auto either(int (*older)(int, Arguments...), int version, int (*newer)(Arguments...)) {
  return [=](Arguments... arguments) {
    return newer != nullptr ? newer(arguments...) : older(version, arguments...);
  };
}

int permit(const Node& node, int wanted) {
  const int granted = node.kind == Kind::folder ? R_OK | X_OK : R_OK;
  return (wanted & ~granted) == 0 ? 0 : failing<int>(EACCES);
}

int access_path(int (*next)(const char*, int), const char* path, int wanted) {
  return route(
      AT_FDCWD, path, [&](const char* real) { return next(real, wanted); },
      [&](const Node& node) { return permit(node, wanted); });
}

}  // namespace

WEFT_INTERPOSE(int, stat, const char* path, Stat* status) {
  return stat_path(WEFT_NEXT(stat), path, status);
}

WEFT_INTERPOSE(int, stat64, const char* path, Stat* status) {
  return stat_path(WEFT_NEXT(stat64), path, status);
}

WEFT_INTERPOSE(int, lstat, const char* path, Stat* status) {
  return stat_path(WEFT_NEXT(lstat), path, status, Last::kept);
}

WEFT_INTERPOSE(int, lstat64, const char* path, Stat* status) {
  return stat_path(WEFT_NEXT(lstat64), path, status, Last::kept);
}

WEFT_INTERPOSE(int, fstat, int descriptor, Stat* status) {
  return stat_descriptor(WEFT_NEXT(fstat), descriptor, status);
}

WEFT_INTERPOSE(int, fstat64, int descriptor, Stat* status) {
  return stat_descriptor(WEFT_NEXT(fstat64), descriptor, status);
}

WEFT_INTERPOSE(int, fstatat, int folder, const char* path, Stat* status, int flags) {
  return stat_below(WEFT_NEXT(fstatat), folder, path, status, flags);
}

WEFT_INTERPOSE(int, fstatat64, int folder, const char* path, Stat* status, int flags) {
  return stat_below(WEFT_NEXT(fstatat64), folder, path, status, flags);
}

WEFT_INTERPOSE(int, statx, int folder, const char* path, int flags, unsigned mask, Statx* status) {
  return route(
      folder, path,
      [&](const char* real) { return WEFT_NEXT(statx)(folder, real, flags, mask, status); },
      [&](const Node& node) { return report(node, status); }, last_by(flags));
}

// Programs built before glibc 2.33 call these eight. There is one layout whatever the version.
WEFT_INTERPOSE(int, __xstat, int version, const char* path, Stat* status) {
  return stat_path(either(WEFT_NEXT(__xstat), version, WEFT_NEXT(stat)), path, status);
}

WEFT_INTERPOSE(int, __lxstat, int version, const char* path, Stat* status) {
  return stat_path(either(WEFT_NEXT(__lxstat), version, WEFT_NEXT(lstat)), path, status,
                   Last::kept);
}

WEFT_INTERPOSE(int, __fxstat, int version, int descriptor, Stat* status) {
  return stat_descriptor(either(WEFT_NEXT(__fxstat), version, WEFT_NEXT(fstat)), descriptor,
                         status);
}

WEFT_INTERPOSE(int, __fxstatat, int version, int folder, const char* path, Stat* status,
               int flags) {
  return stat_below(either(WEFT_NEXT(__fxstatat), version, WEFT_NEXT(fstatat)), folder, path,
                    status, flags);
}

WEFT_INTERPOSE(int, __xstat64, int version, const char* path, Stat* status) {
  return stat_path(either(WEFT_NEXT(__xstat64), version, WEFT_NEXT(stat64)), path, status);
}

WEFT_INTERPOSE(int, __lxstat64, int version, const char* path, Stat* status) {
  return stat_path(either(WEFT_NEXT(__lxstat64), version, WEFT_NEXT(lstat64)), path, status,
                   Last::kept);
}

WEFT_INTERPOSE(int, __fxstat64, int version, int descriptor, Stat* status) {
  return stat_descriptor(either(WEFT_NEXT(__fxstat64), version, WEFT_NEXT(fstat64)), descriptor,
                         status);
}

WEFT_INTERPOSE(int, __fxstatat64, int version, int folder, const char* path, Stat* status,
               int flags) {
  return stat_below(either(WEFT_NEXT(__fxstatat64), version, WEFT_NEXT(fstatat64)), folder, path,
                    status, flags);
}

WEFT_INTERPOSE(int, access, const char* path, int wanted) {
  return access_path(WEFT_NEXT(access), path, wanted);
}

WEFT_INTERPOSE(int, eaccess, const char* path, int wanted) {
  return access_path(WEFT_NEXT(eaccess), path, wanted);
}

WEFT_INTERPOSE(int, euidaccess, const char* path, int wanted) {
  return access_path(WEFT_NEXT(euidaccess), path, wanted);
}

WEFT_INTERPOSE(int, faccessat, int folder, const char* path, int wanted, int flags) {
  return route(
      folder, path,
      [&](const char* real) { return WEFT_NEXT(faccessat)(folder, real, wanted, flags); },
      [&](const Node& node) { return permit(node, wanted); });
}

}  // namespace weft::abi::sysfs
