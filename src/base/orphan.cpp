#include "base/orphan.hpp"

#include <fcntl.h>
#include <link.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

// The C library's other name for `clone`. ThreadSanitizer takes the usual one for a fork.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" int __clone(int (*body)(void*), void* stack, int flags, void* argument, ...);

namespace weft::orphan {
namespace {

constexpr std::size_t stack_size = 16384;
// No memory is copied, the caller stands still meanwhile, and a debugger stays with the program.
constexpr int borrowing = CLONE_VM | CLONE_VFORK | CLONE_UNTRACED;

struct Launch {
  const char* const* arguments;
  const int* descriptors;
  std::size_t count;
  std::byte* stack;
};

// These two run in the program's memory, so they make only raw system calls.
__attribute__((no_sanitize("address", "thread"))) int become_program(void* given) {
  const Launch& launch = *static_cast<const Launch*>(given);
  syscall(SYS_setsid);
  for (std::size_t index = 0; index < launch.count; ++index)
    syscall(SYS_fcntl, launch.descriptors[index], F_SETFD, 0);
  const char* const no_variables = nullptr;
  syscall(SYS_execve, launch.arguments[0], launch.arguments, &no_variables);
  return 1;
}

// An `exec` makes a child an ordinary one, so the child that does it must not be ours.
__attribute__((no_sanitize("address", "thread"))) int go_between(void* given) {
  return __clone(become_program, static_cast<Launch*>(given)->stack, borrowing | SIGCHLD, given) <
         0;
}

int find_own_library(dl_phdr_info* library, std::size_t /*size*/, void* found) {
  const auto here = reinterpret_cast<std::uintptr_t>(&find_own_library) - library->dlpi_addr;
  for (const auto& part : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    if (part.p_type != PT_LOAD || here - part.p_vaddr >= part.p_memsz) continue;
    *static_cast<const char**>(found) = library->dlpi_name;
    return 1;
  }
  return 0;
}

}  // namespace

std::string beside_library(std::string_view name) {
  const char* found = "";
  dl_iterate_phdr(find_own_library, static_cast<void*>(&found));
  const std::string_view path = found;
  // A relative path may lead anywhere by now.
  if (!path.starts_with('/')) return {};
  return std::string(path.substr(0, path.rfind('/') + 1)).append(name);
}

bool is_possible() {
  int adopts = 0;
  prctl(PR_GET_CHILD_SUBREAPER, &adopts);
  if (adopts != 0 || getpid() == 1) return false;
  struct stat own {};
  struct stat childrens {};
  constexpr const char* for_children = "/proc/thread-self/ns/pid_for_children";
  if (stat("/proc/thread-self/ns/pid", &own) != 0 || lstat(for_children, &childrens) != 0)
    return true;
  return stat(for_children, &childrens) == 0 && childrens.st_ino == own.st_ino;
}

Status start(const std::vector<std::string>& command, std::span<const int> descriptors) {
  std::vector<const char*> arguments(command.size() + 1);
  for (std::size_t index = 0; index < command.size(); ++index)
    arguments[index] = command[index].c_str();
  std::vector<std::byte> stacks(2 * stack_size);
  Launch launch{arguments.data(), descriptors.data(), descriptors.size(), &stacks[stack_size]};

  constexpr std::uint64_t every_signal = UINT64_MAX;
  std::uint64_t blocked = 0;
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &every_signal, &blocked, sizeof blocked);
  // With no signal for its end, only a wait with __WCLONE sees it.
  const pid_t child = __clone(go_between, stacks.data() + stacks.size(), borrowing, &launch);
  const int error = errno;
  int status = 0;
  if (child > 0) syscall(SYS_wait4, child, &status, __WCLONE, nullptr);
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, nullptr, sizeof blocked);
  if (child < 0) return fail(error);
  return status == 0 ? Status{} : fail(EAGAIN);
}

}  // namespace weft::orphan
