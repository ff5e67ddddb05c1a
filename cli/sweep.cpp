// weft sweep
#include <sys/wait.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "base/formats/fault_spec.hpp"
#include "base/formats/suppressions.hpp"
#include "base/text.hpp"
#include "debug/crash.hpp"
#include "debug/parallel_sweep.hpp"
#include "debug/report.hpp"
#include "debug/supervision.hpp"
#include "debug/symbols.hpp"
#include "debug/table.hpp"
#include "debug/trial.hpp"
#include "process.hpp"
#include "variables.hpp"

namespace weft::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view every_call_option = "every-call";
constexpr std::string_view jobs_option = "jobs";
constexpr std::uint64_t most_jobs = 256;
constexpr std::string_view clean = "clean";
constexpr std::string_view not_reached = "not reached";

bool is_bad(const ErrorPath& path) { return path.result != clean && path.result != not_reached; }

/// One fault for the first call from each stack in the census, or for every call.
std::vector<std::string> plan(const Trial& census, bool every_call) {
  std::set<std::tuple<std::uint64_t, std::string_view, std::string_view>> sites;
  const bool several = std::ranges::any_of(
      census.records, [](const Record& record) { return record.number("process") > 1; });
  std::map<std::pair<std::uint64_t, std::string_view>, int> counts;
  std::vector<std::string> faults;
  for (const Record& record : census.records) {
    if (record.type != "call") continue;
    const std::uint64_t process = record.number("process");
    const std::string_view name = record.word("name");
    const int nth = ++counts[{process, name}];
    if (sites.emplace(process, name, record.word("site")).second || every_call)
      faults.push_back(text("{}:nth={}{}", name, nth, several ? text(",process={}", process) : ""));
  }
  return faults;
}

/// The same in every run that makes the same mistake.
std::string signature_of(const Finding& finding) {
  std::string signature = finding.kind + finding.object;
  if (finding.traces.empty()) return signature;
  for (const Frame& frame : finding.traces.back().frames)
    signature += text(" {}+{}", frame.module, frame.offset);
  return signature;
}

class Sweep {
 public:
  Sweep(const Invocation& invocation, Suppressions suppressions, std::optional<Duration> timeout)
      : invocation_(invocation), suppressions_(std::move(suppressions)), timeout_(timeout) {}

  Result<std::vector<ErrorPath>, std::string> run(std::size_t jobs) {
    WEFT_CHECK(take_census());
    const std::vector<std::string> faults = plan(census_, invocation_.has_flag(every_call_option));
    if (faults.empty())
      return fail(text("'{}' made no RDMA call that creates anything", invocation_.operands[0]));
    const auto sweep_one = [&](std::size_t index) -> Result<ErrorPath, std::string> {
      const std::string& fault = faults[index];
      setenv("WEFT_FAULT",
             text("{}{}{}", fault, fault_separator, invocation_.settings.faults).c_str(), 1);
      WEFT_TRY(trial,
               attempt({timeout_.value_or(5s + 10 * census_.took), 1s + 2 * census_.took, fault}));
      ErrorPath path = judge(fault, trial);
      std::fputs(text("[{}/{}] {} ... {}\n", index + 1, faults.size(), printable(fault),
                      printable(path.result))
                     .c_str(),
                 stderr);
      return path;
    };
    if (jobs > 1) return sweep_in_parallel(faults.size(), jobs, sweep_one, symbols_);
    std::vector<ErrorPath> paths;
    for (std::size_t index = 0; index < faults.size(); ++index) {
      WEFT_TRY(path, sweep_one(index));
      paths.push_back(std::move(path));
    }
    return paths;
  }

 private:
  Result<Trial, std::string> attempt(const Trial::Limits& limits) {
    WEFT_TRY(trial, Trial::run(invocation_.operands, limits));
    if (trial.interruption != 0) std::exit(pass_on(W_EXITCODE(0, trial.interruption)));
    return std::move(trial);
  }

  Result<void, std::string> take_census() {
    setenv(census_variable, "1", 1);
    WEFT_TRY(census, attempt({timeout_.value_or(10min), 1s}));
    unsetenv(census_variable);
    const std::optional<std::string> crash = crash_in(census);
    if (crash || census.timed_out || census.endings.at(census.leader) != 0) {
      std::fputs(printable(census.output + census.evidence.logs, "\n\t").c_str(), stderr);
      const char* const trouble = crash ? "crashes" : census.timed_out ? "does not end" : "fails";
      return fail(text("'{}' {} with no fault at all, so there is nothing to sweep{}",
                       invocation_.operands[0], trouble, crash ? ": " + *crash : ""));
    }
    const std::vector<Finding> findings = news_in(census);
    for (const Finding& finding : findings) usual_.insert(signature_of(finding));
    if (!findings.empty()) {
      complain(text("the sweep leaves out what weft run --check finds with no fault at all ({})",
                    findings.size()));
    }
    for (const SanitizerReport& report : census.evidence.reports) {
      if (usual_.insert(report.signature).second)
        complain(
            text("the sweep leaves out what is reported with no fault at all: {}", report.summary));
    }
    census_ = std::move(census);
    return {};
  }

  std::vector<Finding> news_in(const Trial& trial) {
    std::vector<Finding> findings;
    for (const Record& record : trial.records) {
      if (record.type != "finding") continue;
      Finding finding = Finding::from(record);
      symbols_.resolve(finding.traces);
      if (!suppressions_.silence(finding) && !usual_.contains(signature_of(finding)))
        findings.push_back(std::move(finding));
    }
    return findings;
  }

  /// The gravest that the first run had not, or null.
  const SanitizerReport* new_report_in(const Trial& trial) const {
    const SanitizerReport* gravest = nullptr;
    for (const SanitizerReport& report : trial.evidence.reports) {
      if (!usual_.contains(report.signature) && (gravest == nullptr || report.kind < gravest->kind))
        gravest = &report;
    }
    return gravest;
  }

  ErrorPath judge(const std::string& fault, const Trial& trial) {
    ErrorPath path{.fault = fault, .result = std::string(not_reached)};
    if (trial.firing) describe_firing(path, trial);

    std::optional<std::string> crash = crash_in(trial);
    const SanitizerReport* const report = new_report_in(trial);
    if (!crash && report != nullptr && report->kind != SanitizerReport::leak)
      crash = report->summary;
    // LeakSanitizer, too, ends a process in the middle of exit().
    if (!crash && report == nullptr && victim_vanished(trial, census_))
      crash = "ended without exit(), probably by a signal";
    if (crash) {
      path.result = "crash";
      path.detail = *crash;
    } else if (report != nullptr && !is_bad(path)) {
      path.result = "leak";
      path.detail = report->summary;
    }
    return path;
  }

  /// All but crashes, which count whether or not the fault fired.
  void describe_firing(ErrorPath& path, const Trial& trial) {
    path.result = clean;
    std::vector<Trace> traces = traces_in(*trial.firing);
    symbols_.resolve(traces);
    if (!traces.empty()) path.stack = traces[0].frames;
    path.findings = news_in(trial);

    if (!path.findings.empty()) {
      const std::size_t others = path.findings.size() - 1;
      path.result = path.findings[0].kind;
      path.detail = path.findings[0].message + (others == 0 ? "" : text(" (and {} more)", others));
    }
    if (trial.timed_out) {
      path.result = "hang";
      if (path.detail.empty())
        path.detail = text("still running after {:.1f} s", trial.took / 1.0s);
    }
  }

  const Invocation& invocation_;
  Suppressions suppressions_;
  std::optional<Duration> timeout_;
  Symbols symbols_;
  Trial census_;
  std::set<std::string> usual_;
};

std::string table_of(const std::vector<ErrorPath>& paths) {
  std::vector<Row> rows{{"FAULT", "CALLED FROM", "RESULT", ""}};
  for (const ErrorPath& path : paths) {
    if (!is_bad(path)) continue;
    rows.push_back({path.fault, path.stack.empty() ? "?" : path.stack[0].to_string(), path.result,
                    path.detail});
  }
  const auto missed = std::ranges::count(paths, not_reached, &ErrorPath::result);
  const std::size_t bad = rows.size() - 1;
  std::string totals =
      text("{} error paths: {} clean, {} bad{}\n", paths.size(), paths.size() - bad - missed, bad,
           missed == 0 ? "" : text(", {} not reached", missed));
  if (bad == 0) return totals;
  return text("{}\n{}To see one in full: weft run --check --fault {} -- COMMAND\n", tabulate(rows),
              totals, printable(rows[1][0]));
}

int sweep(const Invocation& invocation) {
  const auto timeout = read_timeout(invocation);
  if (!timeout) return give_up(timeout.error(), status::bad_usage);
  const std::string jobs_word = invocation.value_or(jobs_option, "1");
  const std::uint64_t jobs = parse_number(jobs_word).value_or(0);
  if (jobs == 0 || jobs > most_jobs)
    return give_up(text("--jobs is '{}'; expected a number from 1 to {}", jobs_word, most_jobs),
                   status::bad_usage);
  auto suppressions = Suppressions::load(invocation.settings.suppressions);
  if (!suppressions) return give_up(suppressions.error(), status::bad_usage);
  if (const auto ready = prepare_capture(invocation); !ready)
    return give_up(ready.error(), status::bad_usage);
  const auto file = ReportFile::open(invocation);
  if (!file) return give_up(file.error(), status::bad_usage);
  if (const auto loaded = load_weft_in_children(); !loaded) return give_up(loaded.error());
  setenv("WEFT_CHECK", "1", 1);

  const auto paths = Sweep(invocation, std::move(*suppressions), *timeout).run(jobs);
  if (!paths) return give_up(paths.error());
  if (const int failure = print_out(table_of(*paths))) return failure;
  if (const auto written = file->write(*paths); !written) return give_up(written.error());
  return std::ranges::any_of(*paths, is_bad) ? status::findings : 0;
}

/// A run ends by killing every child, and this process may have inherited some, such as a shell's
/// >(tee log). A new one has none.
int sweep_in_child(const Invocation& invocation) {
  const Result<int> ending = supervise([&] { return sweep(invocation); });
  if (!ending) return give_up(text("cannot start a process: {}", errno_text(ending.error().value)));
  return pass_on(*ending);
}

}  // namespace

Subcommand sweep_subcommand() {
  return {.name = "sweep",
          .summary = "Fail each of a command's resource-creating calls in turn",
          .description =
              "Runs the command once to count its calls, and then once for each place that they "
              "come from, under --check and "
              "with that call failing. Ends with a table of the error paths that leak, crash or "
              "hang, and the status is 66 if there are any. The command gets no input, and its "
              "output is not shown.",
          .operands = Operands::command,
          .own_options = {{timeout_option, "TIME",
                           "When a run counts as hung, as in 30s (default: 5s plus ten times the "
                           "first run)"},
                          {every_call_option, "",
                           "Fail every call, not only the first from each call stack"},
                          {jobs_option, "N",
                           "Make that many runs at once, each on a fabric of its own; they must "
                           "share no file or TCP port"},
                          {report_option, "FILE", "Also write every path to this file, as JSON"}},
          .run = sweep_in_child};
}

}  // namespace weft::cli
