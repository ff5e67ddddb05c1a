#include "process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/text.hpp"
#include "base/unix_socket.hpp"
#include "subcommand.hpp"

namespace weft::cli {

sigset_t watched_signals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int stop : {SIGTSTP, SIGTTIN, SIGTTOU}) sigdelset(&signals, stop);
  return signals;
}

// A terminal signals the whole process group, so the child already has its own ^C. The
// exception is a hangup, which goes to the session's leader alone.
bool needs_forwarding(int signal, int code) {
  if (signal == SIGCHLD) return false;
  return code != SI_KERNEL || (signal == SIGHUP && getsid(0) == getpid());
}

int become(const std::vector<std::string>& command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  execvp(words[0], words.data());
  const int error = errno;
  const bool searched = command[0].find('/') == std::string::npos;
  complain(text("cannot run '{}': {}", command[0],
                error == ENOENT && searched ? "command not found" : errno_text(error)));
  return error == ENOENT ? status::not_found : status::cannot_execute;
}

Result<int> supervise(const std::function<int()>& program,
                      const std::function<void(pid_t)>& meanwhile) {
  const sigset_t watched = watched_signals();
  sigset_t inherited_mask;
  sigprocmask(SIG_BLOCK, &watched, &inherited_mask);
  // While SIGCHLD is ignored, the kernel discards a child's status.
  const auto inherited_action = std::signal(SIGCHLD, SIG_DFL);

  std::fflush(nullptr);
  WEFT_TRY(lifeline, unix_socket::pair());
  const pid_t child = fork();
  if (child < 0) return fail_with_errno();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // the one signal that cannot be forwarded
    // The first process of a PID namespace cannot ask who its parent is.
    lifeline[0] = {};
    if (unix_socket::is_hung_up(lifeline[1])) _exit(status::own_failure);
    std::signal(SIGCHLD, inherited_action);
    sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
    std::exit(program());
  }
  for (;;) {
    siginfo_t signal{};
    constexpr timespec tick{.tv_sec = 0, .tv_nsec = 20'000'000};
    if (sigtimedwait(&watched, &signal, meanwhile ? &tick : nullptr) > 0 &&
        needs_forwarding(signal.si_signo, signal.si_code)) {
      kill(child, signal.si_signo);
    }
    int wait_status = 0;
    const pid_t ended = waitpid(child, &wait_status, WNOHANG);
    if (ended < 0) return fail_with_errno();
    if (ended == child) return wait_status;
    if (meanwhile) meanwhile(child);
  }
}

std::string output_of(const std::vector<std::string>& command) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {};
  const pid_t child = fork();
  if (child == 0) {
    dup2(ends[1], STDOUT_FILENO);
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    _exit(become(command));
  }
  close(ends[1]);
  std::string output;
  std::array<char, 4096> block{};
  for (ssize_t count = 0; (count = read(ends[0], block.data(), block.size())) > 0;)
    output.append(block.data(), count);
  close(ends[0]);
  if (child > 0) waitpid(child, nullptr, 0);
  return output;
}

int pass_on(int wait_status) {
  if (WIFEXITED(wait_status)) return WEXITSTATUS(wait_status);
  const int signal = WTERMSIG(wait_status);
  const rlimit no_core{};  // ours would overwrite the command's
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(signal);
  return 128 + signal;  // a container's first process cannot signal itself
}

}  // namespace weft::cli
