#include "debug/parallel_sweep.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/no_write_signal.hpp"
#include "base/text.hpp"
#include "process.hpp"

namespace weft::cli {
namespace {

/// A record for the path, and one after it for each finding.
std::string lines_for(std::size_t index, const ErrorPath& path) {
  Record record{
      "path",
      {{"index", index}, {"fault", path.fault}, {"result", path.result}, {"detail", path.detail}}};
  append_trace(record, {.frames = path.stack});
  std::string lines = record.line();
  for (const Finding& finding : path.findings) lines += finding.to_record().line();
  return lines;
}

int work_through(std::size_t first, std::size_t count, std::size_t jobs, const SweepStep& step,
                 const Descriptor& results) {
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  setenv("WEFT_FABRIC", text("sweep-{}", getpid()).c_str(), 1);
  for (std::size_t index = first; index < count; index += jobs) {
    const auto path = step(index);
    if (!path) return give_up(path.error());
    if (write_without_signal(results.number(), lines_for(index, *path)) < 0)
      return give_up(text("cannot keep a result: {}", errno_text(errno)));
  }
  return 0;
}

/// A signal that ends the sweep goes on to the workers, and then ends this process.
bool await_all(std::vector<pid_t> workers) {
  sigset_t awaited;
  sigemptyset(&awaited);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT}) sigaddset(&awaited, signal);
  bool succeeded = true;
  int interruption = 0;
  while (!workers.empty()) {
    if (const int signal = sigwaitinfo(&awaited, nullptr); signal > 0 && signal != SIGCHLD) {
      interruption = signal;
      for (const pid_t worker : workers) kill(worker, signal);
    }
    int ending = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &ending, WNOHANG)) > 0;)
      succeeded &= std::erase(workers, ended) == 0 || ending == 0;
  }
  if (interruption != 0) std::exit(pass_on(W_EXITCODE(0, interruption)));
  return succeeded;
}

}  // namespace

Result<std::vector<ErrorPath>, std::string> sweep_in_parallel(std::size_t count, std::size_t jobs,
                                                              const SweepStep& step,
                                                              Symbols& symbols) {
  const Result<Descriptor> results = Descriptor::adopt(memfd_create("weft-paths", MFD_CLOEXEC));
  if (!results || fcntl(results->number(), F_SETFL, O_APPEND) != 0)
    return fail(text("cannot keep the results: {}", errno_text(errno)));
  std::vector<pid_t> workers;
  for (std::size_t first = 0; first < std::min(jobs, count); ++first) {
    const pid_t worker = fork();
    if (worker == 0) _exit(work_through(first, count, jobs, step, *results));
    if (worker < 0) return fail(text("cannot start a process: {}", errno_text(errno)));
    workers.push_back(worker);
  }
  const bool succeeded = await_all(workers);
  lseek(results->number(), 0, SEEK_SET);
  Result<std::string> lines = read_rest(*results);
  if (!succeeded || !lines) return fail(std::string("a part of the sweep has failed"));

  std::vector<ErrorPath> paths(count);
  ErrorPath* path = paths.data();
  for (const Record& record : take_records(*lines)) {
    if (record.type == "finding") {
      symbols.resolve(path->findings.emplace_back(Finding::from(record)).traces);
      continue;
    }
    std::vector<Trace> traces = traces_in(record);
    symbols.resolve(traces);
    path = &paths.at(record.number("index"));
    *path = {std::string(record.word("fault")), traces.at(0).frames,
             std::string(record.word("result")), std::string(record.word("detail"))};
  }
  return paths;
}

}  // namespace weft::cli
