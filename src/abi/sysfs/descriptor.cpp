#include "abi/sysfs/descriptor.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "abi/sysfs/interpose.hpp"
#include "base/no_cancel.hpp"
#include "base/no_write_signal.hpp"

namespace weft::abi::sysfs {
namespace {

// Seconds in 1970, when no memfd was written.
constexpr time_t file_mark = 0x57'4546;
constexpr time_t folder_mark = file_mark + 1;

// Linux numbers file systems without a disk from minor 1 up, and does not get this far.
constexpr dev_t view_device = 0xFFF0'00FF;

constinit std::atomic<bool> any_opened{false};
/// It starts out true, since the parent may have been there.
constinit std::atomic<bool> may_work_inside{true};
constinit std::atomic<bool> has_worked_inside{false};

bool is_marked(const struct stat& status) {
  return status.st_nlink == 0 &&
         (status.st_mtim.tv_sec == file_mark || status.st_mtim.tv_sec == folder_mark);
}

std::uint32_t mark_on(int descriptor) {
  const KeepErrno keep;
  struct stat status {};
  const bool ours =
      syscall(SYS_newfstatat, descriptor, "", &status, AT_EMPTY_PATH) == 0 && is_marked(status);
  return ours ? status.st_mtim.tv_nsec : 0;
}

struct stat make_status(Kind kind, std::uint32_t inode) {
  const bool folder = kind == Kind::folder;
  struct stat status {};
  status.st_dev = view_device;
  status.st_ino = inode;
  status.st_mode = folder ? S_IFDIR | 0555 : kind == Kind::link ? S_IFLNK | 0777 : S_IFREG | 0444;
  status.st_nlink = 1;  // for a folder, this tells `find` that subfolders are not counted
  status.st_blksize = 4096;
  status.st_size =
      kind == Kind::file ? 4096 : 0;  // sysfs gives a page as the size of every attribute
  return status;
}

int refusal(const Node& node, int flags) {
  const bool folder = node.kind == Kind::folder;
  if ((flags & O_CREAT) != 0 && (flags & O_EXCL) != 0) return EEXIST;
  if (node.kind == Kind::link) return (flags & O_DIRECTORY) != 0 ? ENOTDIR : ELOOP;
  if ((flags & O_DIRECTORY) != 0 && !folder) return ENOTDIR;
  if ((flags & O_ACCMODE) != O_RDONLY) return folder ? EISDIR : EACCES;
  return 0;
}

bool set_mark(int descriptor, const Node& node) {
  const timespec mark{node.kind == Kind::folder ? folder_mark : file_mark, inode_of(node.path)};
  const std::array times{mark, mark};
  return futimens(descriptor, times.data()) == 0;
}

/// Takes the first place that allows it and whose times have nanoseconds.
bool enter_removed_folder(const char* place, const Node& node) {
  std::array<char, PATH_MAX> path{};
  if (place == nullptr || *place != '/') return false;
  std::snprintf(path.data(), path.size(), "%s/weft-sysfs-XXXXXX", place);
  if (mkdtemp(path.data()) == nullptr) return false;
  const int folder = open(path.data(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const bool entered = rmdir(path.data()) == 0 && folder >= 0 && set_mark(folder, node) &&
                       mark_on(folder) == inode_of(node.path) && syscall(SYS_fchdir, folder) == 0;
  if (folder >= 0) close(folder);
  return entered;
}

bool fill(int descriptor, const Node& node) {
  return std::cmp_equal(write_without_signal(descriptor, node.content), node.content.size()) &&
         lseek(descriptor, 0, SEEK_SET) == 0 &&
         fcntl(descriptor, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) == 0 &&
         set_mark(descriptor, node);
}

}  // namespace

int open_node(const Node& node, int flags) noexcept {
  if (const int error = refusal(node, flags); error != 0) return failing<int>(error);
  const NoCancel uninterrupted;
  const int descriptor =
      memfd_create("weft-sysfs", MFD_ALLOW_SEALING | ((flags & O_CLOEXEC) != 0 ? MFD_CLOEXEC : 0));
  if (descriptor < 0) return -1;
  if (!fill(descriptor, node)) {
    const KeepErrno keep;
    close(descriptor);
    return -1;
  }
  any_opened.store(true, std::memory_order_relaxed);
  return descriptor;
}

int enter_node(const Node& node) noexcept {
  if (node.kind != Kind::folder) return failing<int>(ENOTDIR);
  const NoCancel uninterrupted;
  has_worked_inside = true;
  for (const char* const place : std::array<const char*, 3>{"/dev/shm", getenv("TMPDIR"), "/tmp"}) {
    if (const KeepErrno keep; enter_removed_folder(place, node)) return 0;
  }
  return failing<int>(EACCES);
}

std::uint32_t inode_behind(int descriptor) noexcept {
  if (descriptor != AT_FDCWD)
    return any_opened.load(std::memory_order_relaxed) ? mark_on(descriptor) : 0;
  if (!may_work_inside && !has_worked_inside) return 0;
  const std::uint32_t inode = mark_on(AT_FDCWD);
  if (inode != 0) has_worked_inside = true;
  may_work_inside = false;
  return inode;
}

struct stat status_of(const Node& node) noexcept {
  return make_status(node.kind, inode_of(node.path));
}

void correct_status(struct stat& status) noexcept {
  if (!is_marked(status)) return;
  status = make_status(status.st_mtim.tv_sec == folder_mark ? Kind::folder : Kind::file,
                       status.st_mtim.tv_nsec);
}

}  // namespace weft::abi::sysfs
