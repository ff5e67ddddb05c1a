#include "debug/supervision.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/formats/capture_file.hpp"
#include "base/formats/fault_spec.hpp"
#include "base/formats/suppressions.hpp"
#include "base/formats/trace_file.hpp"
#include "base/no_write_signal.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "base/timers.hpp"
#include "debug/capture_relay.hpp"
#include "debug/journal_file.hpp"
#include "debug/report.hpp"
#include "debug/symbols.hpp"
#include "debug/waits.hpp"
#include "process.hpp"
#include "variables.hpp"

namespace weft::cli {
namespace {

/// Follows a run's journal, and passes it on to an enclosing run if there is one.
class Supervisor {
 public:
  Supervisor(const Settings& settings, Suppressions suppressions)
      : suppressions_(std::move(suppressions)) {
    if (auto outer = Descriptor::adopt(
            open(variable(journal_variable).c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)))
      outer_ = std::move(*outer);
    const auto faults = parse_faults(settings.faults);
    for (const FaultSpec& fault : *faults) {
      report_.faults.push_back({fault.text});
      if (fault.probability < 1) report_.seed = settings.seed.value_or(Random().next());
    }
    if (settings.worst_case) report_.seed = settings.seed.value_or(Random().next());
    if (report_.seed) setenv("WEFT_SEED", std::to_string(*report_.seed).c_str(), 1);
  }

  Result<RunReport, std::string> run(const std::function<int()>& program,
                                     const std::function<void(pid_t)>& meanwhile) {
    WEFT_TRY(journal, JournalFile::create());
    const auto catch_up = [&] {
      for (Record& record : journal->read()) take(record);
    };
    const Result<int> ending = supervise(program, [&](pid_t command) {
      catch_up();
      meanwhile(command);
    });
    if (!ending) return fail(text("cannot start a process: {}", errno_text(ending.error().value)));
    catch_up();
    for (const std::string& rule : suppressions_.unused())
      complain(text("the suppression at {} matched nothing", rule));
    report_.wait_status = *ending;
    return std::move(report_);
  }

 private:
  /// A signal that a write raised here would be forwarded to the command.
  void take(Record& record) {
    for (RunReport::Fault& fault : report_.faults)
      fault.fired |= record.type == "fired" && record.word("fault") == fault.spec;
    if (record.type == "finding") {
      Finding finding = Finding::from(record);
      symbols_.resolve(finding.traces);
      if (suppressions_.silence(finding)) {
        ++report_.suppressed;
        return;
      }
      if (record.number("shown") == 0) write_without_signal(STDERR_FILENO, finding.to_string());
      record.fields.emplace_back("shown", 1);
      report_.findings.push_back(std::move(finding));
    }
    if (outer_ && write_without_signal(outer_.number(), '\n' + record.line()) < 0) outer_ = {};
  }

  Suppressions suppressions_;
  Symbols symbols_;
  Descriptor outer_;
  RunReport report_;
};

bool needs_supervisor(const Invocation& invocation) {
  // What a nested run only inherits is the business of the run that asked for it.
  if (variable(journal_variable).empty() &&
      (invocation.settings.check || !invocation.settings.faults.empty() ||
       invocation.settings.worst_case))
    return true;
  const auto is_given = [&](std::string_view option) {
    return invocation.options.contains(option);
  };
  return invocation.has_flag("check") || invocation.has_flag("trap") ||
         invocation.has_flag("worst-case") ||
         std::ranges::any_of(
             std::array<std::string_view, 4>{"fault", "suppressions", "trace-file", report_option},
             is_given);
}

/// Says why the command is still there at its time limit, and ends it.
class TimeLimit {
 public:
  explicit TimeLimit(std::optional<Duration> limit)
      : limit_(limit), deadline_(limit ? Clock::now() + *limit : Instant::max()) {}

  bool has_passed() const { return has_passed_; }
  void enforce(pid_t command) {
    if (Clock::now() < deadline_ || std::exchange(has_passed_, true)) return;
    const auto waits = explain_waits({.operands = {std::to_string(command)}});
    const double seconds = *limit_ / std::chrono::duration<double>(1);
    write_without_signal(STDERR_FILENO,
                         text("weft: the command has not ended after {} s{}", seconds,
                              waits ? ":\n" + *waits : ", and none of it has a device open\n"));
    kill_family(command);
  }

 private:
  std::optional<Duration> limit_;
  Instant deadline_;
  bool has_passed_ = false;
};

void summarise(const RunReport& report, const Settings& settings) {
  for (const RunReport::Fault& fault : report.faults) {
    if (!fault.fired) complain(text("the fault '{}' never fired", fault.spec));
  }
  const std::size_t count = report.findings.size();
  if (count != 0) {
    complain(
        text("--check made {} finding{}{}", count, count == 1 ? "" : "s",
             report.suppressed == 0 ? "" : text(", and {} more suppressed", report.suppressed)));
  }
  if (report.seed && !settings.seed && (count != 0 || report.wait_status != 0))
    complain(text("--seed {} repeats the choices of {}", *report.seed,
                  settings.worst_case ? "this run" : "this run's faults"));
}

}  // namespace

std::vector<Option> supervision_options() {
  return {
      {report_option, "FILE", "Also write the findings to this file, as JSON; implies --check"}};
}

Result<void, std::string> prepare_capture(const Invocation& invocation) {
  const std::string& path = invocation.settings.capture;
  using enum CaptureFile::Opening;
  if (!path.empty())
    WEFT_CHECK(CaptureFile::open(path, invocation.options.contains("capture") ? replace : append));
  return {};
}

Result<std::optional<Duration>, std::string> read_timeout(const Invocation& invocation) {
  if (!invocation.options.contains(timeout_option)) return std::optional<Duration>();
  const std::string word = invocation.value_or(timeout_option, "");
  const std::optional<Duration> timeout = parse_time(word);
  if (timeout.value_or(Duration{}) != Duration{}) return timeout;
  return fail(text("--timeout is '{}'; expected a time such as 500ms or 30s", word));
}

int run_supervised(const Invocation& invocation, const std::function<int()>& program,
                   std::optional<Duration> time_limit) {
  std::optional<CaptureRelay> relay;
  if (CaptureRelay::is_needed_for(invocation.settings.capture)) {
    auto opened = CaptureRelay::open(invocation.settings.capture);
    if (!opened) return give_up(opened.error(), status::bad_usage);
    relay = std::move(*opened);
  } else if (const auto ready = prepare_capture(invocation); !ready) {
    return give_up(ready.error(), status::bad_usage);
  }
  if (!needs_supervisor(invocation) && !relay && !time_limit) return program();
  const auto trace =
      invocation.options.contains("trace-file") && !invocation.settings.trace_file.empty()
          ? open_trace_file(invocation.settings.trace_file, true)
          : Descriptor{};
  if (!trace) return give_up(trace.error(), status::bad_usage);
  Result<Suppressions, std::string> suppressions =
      Suppressions::load(invocation.settings.suppressions);
  if (!suppressions) return give_up(suppressions.error(), status::bad_usage);
  const Result<ReportFile, std::string> file = ReportFile::open(invocation);
  if (!file) return give_up(file.error(), status::bad_usage);
  if (invocation.options.contains(report_option)) setenv("WEFT_CHECK", "1", 1);

  TimeLimit limit(time_limit);
  const auto report =
      Supervisor(invocation.settings, std::move(*suppressions)).run(program, [&](pid_t command) {
        if (relay) relay->pump();
        limit.enforce(command);
      });
  if (relay) relay->finish();
  relay.reset();
  if (*trace) close_trace_file(*trace);
  if (!report) return give_up(report.error());
  summarise(*report, invocation.settings);
  if (const auto written = file->write(*report); !written) return give_up(written.error());
  if (limit.has_passed()) return status::timed_out;
  const int result = pass_on(report->wait_status);
  return result == 0 && !report->findings.empty() ? status::findings : result;
}

}  // namespace weft::cli
