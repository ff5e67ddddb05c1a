#include "harness/scenario.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>
#include <sstream>

#include "harness/flags.hpp"

namespace suite {
namespace {

// Bounds the calls that take no deadline, such as a destroy that never returns.
constexpr unsigned seconds_per_case = 120;

/// Shared by all processes of a case.
struct Board {
  std::atomic<bool> failed;
  std::atomic<bool> may_explain;
};
Board* board = nullptr;

class ExitOnFailure : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (!result.failed()) return;
    board->failed = true;
    _exit(1);
  }
};

std::string contents_of(int file) {
  std::string text;
  char block[4096];
  while (true) {
    const ssize_t count = pread(file, block, sizeof block, static_cast<off_t>(text.size()));
    if (count <= 0) return text;
    text.append(block, count);
  }
}

bool is_explained(std::initializer_list<std::string> facts) {
  std::istringstream lines(contents_of(STDERR_FILENO));
  for (std::string line; std::getline(lines, line);) {
    const auto is_stated = [&](const std::string& fact) { return line.find(fact) != line.npos; };
    if (line.starts_with("weft:") && std::all_of(facts.begin(), facts.end(), is_stated))
      return true;
  }
  return false;
}

std::string describe_end(int status) {
  if (WIFEXITED(status)) return "exit status " + std::to_string(WEXITSTATUS(status));
  return WTERMSIG(status) == SIGALRM ? "out of time" : strsignal(WTERMSIG(status));
}

[[noreturn]] void play(void (*body)(), int log) {
  testing::UnitTest::GetInstance()->listeners().Append(new ExitOnFailure);
  limit_lifetime();
  dup2(log, STDERR_FILENO);
  body();
  std::exit(0);  // not _exit: the sanitizers give their verdict at exit
}

}  // namespace

void run_scenario(void (*body)()) {
  void* const page =
      mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(page, MAP_FAILED);
  board = new (page) Board{};
  const int log = memfd_create("stderr", MFD_CLOEXEC);
  ASSERT_EQ(fcntl(log, F_SETFL, O_APPEND), 0);

  std::fflush(nullptr);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) play(body, log);
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);

  const std::string printed = contents_of(log);
  if (status != 0 || board->failed) {
    ADD_FAILURE() << "The case failed (" << describe_end(status) << "). Its stderr:\n" << printed;
  } else if (!printed.empty() && !board->may_explain) {
    ADD_FAILURE() << "The case made no mistake, yet its stderr has:\n" << printed;
  }
  close(log);
  munmap(page, sizeof(Board));
}

void limit_lifetime() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  alarm(seconds_per_case);
}

void allow_explanations() { board->may_explain = true; }

void expect_explanation(std::initializer_list<std::string> facts, Where where) {
  allow_explanations();
  if (!flags.explanations) return;
  std::string wanted = "a `weft:` line";
  for (const std::string& fact : facts) wanted += " [" + fact + "]";
  wait_until([&] { return is_explained(facts); }, wanted, where);
}

int explanation_count() {
  const std::string printed = contents_of(STDERR_FILENO);
  return static_cast<int>(std::count(printed.begin(), printed.end(), '\n'));
}

std::string hex(std::uint64_t number) {
  std::ostringstream text;
  text << "0x" << std::hex << number;
  return text.str();
}

}  // namespace suite
