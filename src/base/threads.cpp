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
#include <utility>

#include "base/kernel.hpp"

namespace weft {
namespace {

constinit std::atomic<const std::atomic<pid_t>*> noted_process{nullptr};
/// Tells a child from its parent even where a new PID namespace gives them one number.
constinit std::atomic<std::uint32_t> generation{0};

}  // namespace

pid_t thread_id(pid_t process) {
  // The process is part of the cache, because a fork leaves the old value behind.
  // Any other model of thread storage may allocate, and the caller may be inside the allocator.
  const std::pair now(process, generation.load(std::memory_order_relaxed));
  [[gnu::tls_model("initial-exec")]] constinit thread_local std::pair<pid_t, std::uint32_t>
      cached_for;
  [[gnu::tls_model("initial-exec")]] constinit thread_local pid_t cached_thread = 0;
  if (cached_for != now) {
    cached_for = now;
    cached_thread = kernel::thread_id();
  }
  return cached_thread;
}

pid_t thread_id() {
  const std::atomic<pid_t>* const noted = noted_process.load(std::memory_order_relaxed);
  const pid_t process = noted != nullptr ? noted->load(std::memory_order_relaxed) : 0;
  return process != 0 ? thread_id(process) : kernel::thread_id();
}

void note_process(const std::atomic<pid_t>& process) {
  ++generation;
  noted_process = &process;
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
