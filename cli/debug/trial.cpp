#include "debug/trial.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "base/formats/fault_spec.hpp"
#include "base/text.hpp"
#include "debug/journal_file.hpp"
#include "process.hpp"

namespace weft::cli {
namespace {

sigset_t awaited_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT}) sigaddset(&signals, signal);
  return signals;
}

[[noreturn]] void start(const std::vector<std::string>& command, const Descriptor& output,
                        const EvidenceFolder& evidence) {
  for (const auto& [name, value] : evidence.variables()) setenv(name, value.c_str(), 1);
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const sigset_t awaited = awaited_signals();
  sigprocmask(SIG_UNBLOCK, &awaited, nullptr);
  const rlimit no_core{};  // crashes are what a sweep looks for
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(output.number(), STDOUT_FILENO);
  dup2(output.number(), STDERR_FILENO);
  _exit(become(command));
}

bool has_ended(std::uint64_t pid) {
  const Result<std::string> state = read_file(text("/proc/{}/stat", pid));
  return !state || state->compare(state->rfind(')'), 3, ") Z") == 0;
}

/// False once no descendant is left.
bool reap(Trial& trial) {
  for (;;) {
    int status = 0;
    const pid_t ended = waitpid(-1, &status, WNOHANG);
    if (ended <= 0) return ended == 0;
    trial.endings[ended] = status;
  }
}

/// Those that have left the group, as under timeout(1), become our children as their parents die.
void kill_descendants(Trial& trial) {
  kill(-trial.leader, SIGKILL);
  for (bool any = true; std::exchange(any, false);) {
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator("/proc", error)) {
      const pid_t pid = parse_number(entry.path().filename().native()).value_or(0);
      siginfo_t child{};
      if (pid == 0 || waitid(P_PID, pid, &child, WEXITED | WNOHANG | WNOWAIT) != 0) continue;
      int status = 0;
      if ((child.si_pid == 0 && kill(pid, SIGKILL) != 0) || waitpid(pid, &status, 0) != pid)
        continue;
      if (status != W_EXITCODE(0, SIGKILL)) trial.endings[pid] = status;
      any = true;
    }
  }
  // /proc may be missing, or show another PID namespace.
  while (waitpid(-trial.leader, nullptr, 0) > 0) continue;
}

void catch_up(Trial& trial, JournalFile& journal, const std::string& fault) {
  // Looked at first, so that its last records are in before it counts as ended.
  const bool gone = trial.firing && has_ended(trial.firing->number("pid"));
  for (Record& record : journal.read()) {
    if (!trial.firing && record.type == "fired" && record.word("fault") == fault)
      trial.firing = record;
    trial.records.push_back(std::move(record));
  }
  trial.victim_ended = gone || (trial.firing && trial.exited(trial.firing->number("process")));
}

void watch(Trial& trial, JournalFile& journal, const Trial::Limits& limits) {
  const sigset_t awaited = awaited_signals();
  Instant deadline = Clock::now() + limits.overall;
  while (reap(trial)) {
    catch_up(trial, journal, limits.fault);
    const Instant now = Clock::now();
    const bool winding_down = trial.victim_ended || trial.endings.contains(trial.leader);
    if (winding_down) deadline = std::min(deadline, now + limits.grace);
    constexpr timespec tick{.tv_sec = 0, .tv_nsec = 10'000'000};
    const int signal = sigtimedwait(&awaited, nullptr, &tick);
    if (signal > 0 && signal != SIGCHLD) trial.interruption = signal;
    if (now < deadline && trial.interruption == 0) continue;
    trial.timed_out = !winding_down;
    return kill_descendants(trial);
  }
  catch_up(trial, journal, limits.fault);
  trial.victim_ended = trial.firing.has_value();
}

}  // namespace

Result<Trial, std::string> Trial::run(const std::vector<std::string>& command,
                                      const Limits& limits) {
  const sigset_t awaited = awaited_signals();
  sigprocmask(SIG_BLOCK, &awaited, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  // Orphans come to us, so we see how they end.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  WEFT_TRY(journal, JournalFile::create());
  WEFT_TRY(evidence, EvidenceFolder::create());
  const Result<Descriptor> output = Descriptor::adopt(memfd_create("weft-output", MFD_CLOEXEC));
  Trial trial{.leader = output ? fork() : -1};
  if (trial.leader < 0) return fail(text("cannot start a process: {}", errno_text(errno)));
  if (trial.leader == 0) start(command, *output, evidence);
  setpgid(trial.leader, trial.leader);
  const Instant begin = Clock::now();
  watch(trial, *journal, limits);
  trial.took = Clock::now() - begin;
  trial.evidence = evidence.collect();

  constexpr off_t most_kept = 16384;
  const off_t size = lseek(output->number(), 0, SEEK_END);
  trial.output.resize(std::clamp<off_t>(size, 0, most_kept));
  if (pread(output->number(), trial.output.data(), trial.output.size(),
            size - std::ssize(trial.output)) < 0)
    trial.output.clear();
  return trial;
}

bool Trial::exited(std::uint64_t process) const {
  return std::ranges::any_of(records, [&](const Record& record) {
    return record.type == "exit" && record.number("process") == process;
  });
}

}  // namespace weft::cli
