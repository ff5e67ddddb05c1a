#include "base/threads.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string_view>

#include "base/kernel.hpp"

namespace weft {

pid_t thread_id(pid_t process) {
  // The process is part of the cache, because a fork leaves the old value behind.
  thread_local pid_t cached_process = 0;
  thread_local pid_t cached_thread = 0;
  if (cached_process != process) {
    cached_process = process;
    cached_thread = kernel::thread_id();
  }
  return cached_thread;
}

Result<char> thread_state(pid_t process, pid_t thread) {
  // The letter follows a number and a name of at most 15 characters.
  std::array<char, 64> buffer{};
  std::snprintf(buffer.data(), buffer.size(), "/proc/%d/task/%d/stat", process, thread);
  const long file = syscall(SYS_openat, AT_FDCWD, buffer.data(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return fail_with_errno();
  const long length = syscall(SYS_read, file, buffer.data(), buffer.size());
  const int error = errno;
  syscall(SYS_close, file);
  if (length < 0) return fail(error);
  return state_in({buffer.data(), static_cast<std::size_t>(length)});
}

Result<char> state_in(std::string_view stat) {
  const std::size_t name_end = stat.rfind(") ");
  if (name_end == std::string_view::npos || name_end + 2 == stat.size()) return fail(ESRCH);
  return stat[name_end + 2];
}

bool proc_is_ours() {
  std::array<char, 16> name{};
  return syscall(SYS_readlinkat, AT_FDCWD, "/proc/self", name.data(), name.size() - 1) > 0 &&
         std::strtol(name.data(), nullptr, 10) == getpid();
}

bool is_of_our_user(pid_t process) {
  std::array<char, 32> path{};
  std::snprintf(path.data(), path.size(), "/proc/%d", process);
  struct stat folder {};
  return proc_is_ours() && stat(path.data(), &folder) == 0 && folder.st_uid == geteuid();
}

Result<Duration> cpu_time_of(pid_t thread) {
  // The kernel's name for a thread's clock. Unlike a pthread_t, it is safe once the thread is gone.
  const auto clock = static_cast<clockid_t>(~static_cast<unsigned>(thread) << 3 | 6);
  timespec time{};
  if (clock_gettime(clock, &time) != 0) return fail_with_errno();
  return Duration{std::chrono::seconds{time.tv_sec}} + Duration{time.tv_nsec};
}

}  // namespace weft
