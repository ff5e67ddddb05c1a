#include "doctor/probe.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "base/text.hpp"

namespace weft::cli::doctor {
namespace {

constexpr unsigned patience_in_seconds = 20;

[[noreturn]] void run_child(int output, const std::function<Outcome()>& body) {
  dup2(output, STDOUT_FILENO);
  std::signal(SIGALRM, SIG_DFL);
  alarm(patience_in_seconds);
  const Outcome outcome = body();
  const std::string& message = outcome ? *outcome : outcome.error();
  const bool told = write(STDOUT_FILENO, message.data(), message.size()) >= 0;
  _exit(outcome && told ? 0 : 1);
}

}  // namespace

Failure<std::string> call_failed(std::string_view call, int error) {
  return fail(text("{}: {}", call, errno_text(error)));
}

Probe::Probe(const std::function<Outcome()>& body) {
  std::signal(SIGCHLD, SIG_DFL);  // while it is ignored, the kernel discards a child's status
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    start_error_ = errno;
    return;
  }
  pid_ = fork();
  start_error_ = errno;
  if (pid_ == 0) run_child(ends[1], body);
  close(ends[1]);
  if (auto adopted = Descriptor::adopt(ends[0])) output_ = std::move(*adopted);
}

Probe::~Probe() {
  if (pid_ < 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

Outcome Probe::finish() {
  if (pid_ < 0) return call_failed("starting a process", start_error_);
  std::string message;
  std::array<char, 4096> block{};
  for (ssize_t size = 0; (size = read(output_.number(), block.data(), block.size())) > 0;) {
    message.append(block.data(), size);
  }
  int status = 0;
  if (waitpid(std::exchange(pid_, -1), &status, 0) < 0) return call_failed("waitpid");
  if (status == 0) return message;
  if (WIFEXITED(status)) {
    return fail(message.empty() ? text("the test process exited with {}", WEXITSTATUS(status))
                                : message);
  }
  if (WTERMSIG(status) == SIGALRM) return fail(text("no result in {} s", patience_in_seconds));
  return fail(text("the test process was killed: {}", strsignal(WTERMSIG(status))));
}

}  // namespace weft::cli::doctor
