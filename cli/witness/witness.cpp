// Preloaded into every process of a sweep, and no other, to leave evidence of crashes.
//
// Only a parent learns how a process ended, and a script may keep that to itself. ptrace would see
// all, but LeakSanitizer refuses to run under it. So a crash has three witnesses:
// - the process, where the signal has no other handler;
// - its parent, which also sees a stack overflow, a static program and a signal raised again;
// - the process's exit, where a handler of its own ends it as if nothing had happened.
//
// All of this may run in a signal handler or after vfork, so it allocates nothing. It makes its own
// system calls, which no sanitizer intercepts.
#include "witness.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __sanitizer_set_report_path(const char* prefix);
[[gnu::weak, gnu::visibility("default")]] void __ubsan_get_current_report_data(
    const char** kind, const char** message, const char** file, unsigned* line, unsigned* column,
    char** address);
}
// NOLINTEND(readability-identifier-naming)

namespace weft::witness {
namespace {

/// What does not fit is left out.
class Text {
 public:
  Text& operator<<(const char* piece) {
    while (piece != nullptr && *piece != '\0') put(*piece++);
    return *this;
  }
  Text& operator<<(long number) {
    if (number >= 10) *this << number / 10;
    put(static_cast<char>('0' + number % 10));
    return *this;
  }
  const char* c_str() const { return letters_.data(); }
  std::size_t size() const { return size_; }

 private:
  void put(char letter) {
    if (size_ + 1 < letters_.size()) letters_[size_++] = letter;
  }

  std::array<char, 1024> letters_{};
  std::size_t size_ = 0;
};

/// Copies, since a program may overwrite its arguments and environment.
constinit Text folder;
constinit std::array<char, 64> program{};
constinit Text log_path;

long open_evidence(const Text& path) {
  if (folder.size() == 0) return -1;
  return syscall(SYS_openat, AT_FDCWD, path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC,
                 0600);
}

/// The name says it all, so no descriptor is needed, and no RLIMIT_FSIZE applies.
void note_signal(int signal, long pid, const char* name) {
  bool crash = false;
  for (const Signal& each : crash_signals) crash |= each.number == signal;
  if (!crash || folder.size() == 0) return;
  const int saved = errno;
  Text path = folder;
  path << "/" << signal_prefix << "." << signal << "." << pid << "." << name;
  syscall(SYS_mknodat, AT_FDCWD, path.c_str(), S_IFREG | 0600, 0);
  errno = saved;
}

void note_ending(pid_t pid, int status) {
  if (WIFSIGNALED(status)) note_signal(WTERMSIG(status), pid, "");
}

void on_crash(int signal) {
  note_signal(signal, getpid(), program.data());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

/// A signal is blocked while its handler runs. Threads that block signals for other reasons do not
/// single out one of these.
[[gnu::destructor]] void note_exit_from_handler() {
  sigset_t mask{};
  syscall(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &mask, _NSIG / CHAR_BIT);
  int count = 0;
  int blocked = 0;
  for (const auto& [signal, name] : crash_signals) {
    if (sigismember(&mask, signal) != 1) continue;
    ++count;
    blocked = signal;
  }
  if (count == 1) note_signal(blocked, getpid(), program.data());
}

/// The definition that would have been called without this library.
template <class Signature>
class Next {
 public:
  explicit constexpr Next(const char* name) : name_(name) {}
  Signature* get() {
    if (found_ == nullptr) found_ = dlsym(RTLD_NEXT, name_);
    return reinterpret_cast<Signature*>(found_.load());
  }

 private:
  const char* name_;
  std::atomic<void*> found_{nullptr};
};

constinit Next<pid_t(int*)> next_wait{"wait"};
constinit Next<pid_t(pid_t, int*, int)> next_waitpid{"waitpid"};
constinit Next<pid_t(int*, int, rusage*)> next_wait3{"wait3"};
constinit Next<pid_t(pid_t, int*, int, rusage*)> next_wait4{"wait4"};
constinit Next<int(idtype_t, id_t, siginfo_t*, int)> next_waitid{"waitid"};
constinit Next<int(const char*)> next_system{"system"};
constinit Next<int(FILE*)> next_pclose{"pclose"};
constinit Next<void(int)> next_exit{"_exit"};

template <class Wait>
pid_t watch_wait(int* wanted, Wait wait) {
  int own = 0;
  int* const status = wanted != nullptr ? wanted : &own;
  const pid_t pid = wait(status);
  if (pid > 0) note_ending(pid, *status);
  return pid;
}

int watch_shell(int status) {
  if (status != -1) note_ending(0, status);
  return status;
}

/// The sweep also sets log_path in each sanitizer's options, but a script may replace those.
void redirect_reports() {
  if (__sanitizer_set_report_path != nullptr && folder.size() != 0)
    __sanitizer_set_report_path(log_path.c_str());
}

[[gnu::constructor]] void start() {
  // A signal handler may call these, and must not call dlsym.
  next_wait.get();
  next_waitpid.get();
  next_wait3.get();
  next_wait4.get();
  next_waitid.get();
  next_exit.get();

  folder << std::getenv(folder_variable);
  if (folder.size() == 0) return;
  const char* const name = program_invocation_short_name;
  for (std::size_t at = 0; at + 1 < program.size() && name[at] != '\0'; ++at)
    program[at] = name[at];
  log_path << folder.c_str() << "/" << log_prefix;
  redirect_reports();

  static struct sigaction before {};
  static struct sigaction ours {};
  ours.sa_handler = on_crash;
  for (const auto& [signal, name] : crash_signals) {
    if (sigaction(signal, nullptr, &before) == 0 && before.sa_handler == SIG_DFL)
      sigaction(signal, &ours, nullptr);
  }
}

}  // namespace

/// Defines the C function `name` under another C++ name, so that libc's declaration does not apply.
#define WEFT_STAND_IN(result, name, ...)                                             \
  [[gnu::visibility("default")]] result stand_in_##name(__VA_ARGS__) __asm__(#name); \
  result stand_in_##name(__VA_ARGS__)

WEFT_STAND_IN(pid_t, wait, int* status) { return watch_wait(status, next_wait.get()); }

WEFT_STAND_IN(pid_t, waitpid, pid_t pid, int* status, int options) {
  return watch_wait(status, [=](int* into) { return next_waitpid.get()(pid, into, options); });
}

WEFT_STAND_IN(pid_t, wait3, int* status, int options, rusage* usage) {
  return watch_wait(status, [=](int* into) { return next_wait3.get()(into, options, usage); });
}

WEFT_STAND_IN(pid_t, wait4, pid_t pid, int* status, int options, rusage* usage) {
  return watch_wait(status, [=](int* into) { return next_wait4.get()(pid, into, options, usage); });
}

WEFT_STAND_IN(int, waitid, idtype_t type, id_t id, siginfo_t* wanted, int options) {
  siginfo_t own{};
  siginfo_t* const child = wanted != nullptr ? wanted : &own;
  const int result = next_waitid.get()(type, id, child, options);
  if (result == 0 && (child->si_code == CLD_KILLED || child->si_code == CLD_DUMPED))
    note_signal(child->si_status, child->si_pid, "");
  return result;
}

WEFT_STAND_IN(int, system, const char* command) { return watch_shell(next_system.get()(command)); }

WEFT_STAND_IN(int, pclose, FILE* stream) { return watch_shell(next_pclose.get()(stream)); }

WEFT_STAND_IN(void, _exit, int status) {
  note_exit_from_handler();
  next_exit.get()(status);
}

WEFT_STAND_IN(void, _Exit, int status) { stand_in__exit(status); }

/// GCC's UBSan calls this for each report. Beside another sanitizer it prints to stderr whatever
/// log_path says, and when it starts, it resets the other's path.
WEFT_STAND_IN(void, __ubsan_on_report) {
  const char* kind = nullptr;
  const char* message = nullptr;
  const char* file = nullptr;
  unsigned line = 0;
  unsigned column = 0;
  char* address = nullptr;
  if (__ubsan_get_current_report_data != nullptr)
    __ubsan_get_current_report_data(&kind, &message, &file, &line, &column, &address);
  Text report;
  report << "\n" << file << ":" << line << ":" << column << ": runtime error: " << message;

  const int saved = errno;
  Text path = log_path;
  if (const long log = open_evidence(path << ".undefined." << getpid()); log >= 0) {
    syscall(SYS_write, log, report.c_str(), report.size());
    syscall(SYS_close, log);
  }
  static constinit std::atomic<bool> redirected{false};
  if (!redirected.exchange(true)) redirect_reports();
  errno = saved;
}

}  // namespace weft::witness
