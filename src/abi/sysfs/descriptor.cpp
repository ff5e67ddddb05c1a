#include "abi/sysfs/descriptor.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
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

bool is_marked(const struct stat& status) {
  return status.st_nlink == 0 &&
         (status.st_mtim.tv_sec == file_mark || status.st_mtim.tv_sec == folder_mark);
}

struct stat make_status(bool folder, std::uint32_t inode) {
  struct stat status {};
  status.st_dev = view_device;
  status.st_ino = inode;
  status.st_mode = folder ? S_IFDIR | 0555 : S_IFREG | 0444;
  status.st_nlink = 1;  // for a folder, this tells `find` that subfolders are not counted
  status.st_blksize = 4096;
  status.st_size = folder ? 0 : 4096;  // sysfs gives a page as the size of every attribute
  return status;
}

int refusal(const Node& node, int flags) {
  const bool folder = node.kind == Kind::folder;
  if ((flags & O_CREAT) != 0 && (flags & O_EXCL) != 0) return EEXIST;
  if ((flags & O_DIRECTORY) != 0 && !folder) return ENOTDIR;
  if ((flags & O_ACCMODE) != O_RDONLY) return folder ? EISDIR : EACCES;
  return 0;
}

bool fill(int descriptor, const Node& node) {
  const timespec mark{node.kind == Kind::folder ? folder_mark : file_mark, inode_of(node.path)};
  const std::array times{mark, mark};
  return std::cmp_equal(write_without_signal(descriptor, node.content), node.content.size()) &&
         lseek(descriptor, 0, SEEK_SET) == 0 &&
         fcntl(descriptor, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) == 0 &&
         futimens(descriptor, times.data()) == 0;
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

std::uint32_t inode_behind(int descriptor) noexcept {
  if (!any_opened.load(std::memory_order_relaxed)) return 0;
  const KeepErrno keep;
  struct stat status {};
  const bool ours =
      WEFT_NEXT_AS(int(int, struct stat*), "fstat")(descriptor, &status) == 0 && is_marked(status);
  return ours ? status.st_mtim.tv_nsec : 0;
}

struct stat status_of(const Node& node) noexcept {
  return make_status(node.kind == Kind::folder, inode_of(node.path));
}

void correct_status(struct stat& status) noexcept {
  if (!is_marked(status)) return;
  status = make_status(status.st_mtim.tv_sec == folder_mark, status.st_mtim.tv_nsec);
}

}  // namespace weft::abi::sysfs
