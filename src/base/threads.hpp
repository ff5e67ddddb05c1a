// What the scheduler says of a thread. Nothing here allocates, needs a lock or can be cancelled.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <string_view>

#include "base/result.hpp"
#include "base/timers.hpp"

namespace weft {

/// Names the caller among the live threads, at the cost of one load. Never 0.
inline std::uintptr_t this_thread() {
  return reinterpret_cast<std::uintptr_t>(__builtin_thread_pointer());
}

/// The caller's thread id, without a system call after the first. `process` is getpid().
pid_t thread_id(pid_t process);

/// The same, for a caller that does not know the process. It is as cheap once `note_process` has
/// run.
pid_t thread_id();
/// `process` must last, and hold getpid() or 0 at all times, right after a fork too.
void note_process(const std::atomic<pid_t>& process);

/// The letter in its stat file; ENOENT or ESRCH once it has gone.
Result<char> thread_state(pid_t process, pid_t thread);

/// The same, from the start of that file.
Result<char> state_in(std::string_view stat);

/// False if /proc is missing, or belongs to another PID namespace and so shows other threads.
bool proc_is_ours();

/// Whether its effective user is ours by now. False in doubt.
bool is_of_our_user(pid_t process);

/// How long a thread of this process has run.
Result<Duration> cpu_time_of(pid_t thread);

}  // namespace weft
