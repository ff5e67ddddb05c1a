// weft top
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "base/formats/control.hpp"
#include "base/formats/fault_spec.hpp"
#include "base/text.hpp"
#include "base/timers.hpp"
#include "debug/listing.hpp"
#include "debug/table.hpp"

namespace weft::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view interval_option = "interval";
constexpr std::string_view count_option = "count";

struct Sample {
  Instant time;
  std::vector<Answer> processes;
};

std::string scaled(double value, std::string_view unit) {
  constexpr std::array prefixes{"", "k", "M", "G", "T"};
  std::size_t step = 0;
  for (; value >= 999.5 && step + 1 < prefixes.size(); ++step) value /= 1000;
  return text("{:.{}f}{}{}", value, step != 0 && value < 99.95 ? 1 : 0, prefixes[step], unit);
}

/// Zero for a process that is new, or has opened the device again.
std::uint64_t growth(const Answer& process, const Sample& before, std::string_view key) {
  const auto earlier = std::ranges::find(before.processes, process.pid, &Answer::pid);
  if (!process.responded() || earlier == before.processes.end() || !earlier->responded()) return 0;
  const std::uint64_t now = process.summary().number(key);
  return now - std::min(now, earlier->summary().number(key));
}

Row row_of(const Answer& process, const Sample& before, double seconds) {
  if (!process.responded()) return {process.name(), "(not responding)"};
  const Record& summary = process.summary();
  Row row{process.name(), std::string(summary.word("program")),
          std::to_string(summary.number("queue_pair_count"))};
  for (const Column& column : counter_columns()) {
    const std::uint64_t more = growth(process, before, column.key);
    if (column.heading.ends_with("/s")) {
      row.push_back(scaled(more / seconds, column.key.starts_with("bytes") ? "B" : ""));
    } else {
      row.push_back(
          text("{}{}", summary.number(column.key), more == 0 ? "" : text(" (+{})", more)));
    }
  }
  return row;
}

/// The busiest come first, and a terminal gets as many as it has room for.
std::string screen_of(Sample& now, const Sample& before) {
  std::ranges::stable_sort(now.processes, std::greater{}, [&](const Answer& process) {
    return growth(process, before, "bytes_sent") + growth(process, before, "bytes_received");
  });
  std::vector<Row> rows{{"PID", "PROGRAM", "QPS"}};
  for (const Column& column : counter_columns()) rows[0].emplace_back(column.heading);
  for (const Answer& process : now.processes)
    rows.push_back(row_of(process, before, (now.time - before.time) / 1.0s));

  winsize terminal{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) != 0) return tabulate(rows) + '\n';
  if (terminal.ws_row > 2) rows.resize(std::min<std::size_t>(rows.size(), terminal.ws_row - 1));
  constexpr std::string_view home_and_clear = "\x1b[H\x1b[J";
  return text("{}{}", home_and_clear, tabulate(rows));
}

int watch(const Invocation& invocation) {
  const std::string interval_word = invocation.value_or(interval_option, "1s");
  const Duration interval = parse_time(interval_word).value_or(0s);
  if (interval < 10ms) {
    return give_up(
        text("--interval is '{}'; expected a time from 10ms up, such as 2s", interval_word),
        status::bad_usage);
  }
  const std::string count_word = invocation.value_or(count_option, "0");
  const std::optional<std::uint64_t> count = parse_number(count_word);
  if (!count)
    return give_up(text("--count is '{}'; expected a number", count_word), status::bad_usage);

  Sample before;
  for (std::uint64_t round = 0; *count == 0 || round <= *count; ++round) {
    if (round != 0) std::this_thread::sleep_for(interval);
    const auto contacts = find_processes(invocation);
    if (!contacts) return round == 0 ? give_up(contacts.error(), status::problem_found) : 0;
    Sample now{Clock::now(), ask(*contacts, {control::read_counters})};
    if (const int failure = round == 0 ? 0 : print_out(screen_of(now, before))) return failure;
    before = std::move(now);
  }
  return 0;
}

}  // namespace

Subcommand top_subcommand() {
  return {.name = "top",
          .summary = "Show live rates, retries, RNRs and errors",
          .description =
              "Shows the processes that weft ps would list, the busiest first. Retries, RNRs and "
              "errors are totals, with the latest interval's in brackets. With a PID, it ends when "
              "that process closes the device.",
          .operands = Operands::words,
          .own_options = {{interval_option, "TIME", "Between updates, as in 500ms (default: 1s)"},
                          {count_option, "NUMBER", "Stop after this many updates"}},
          .run = watch,
          .word_syntax = "[PID]",
          .only_settings = std::vector<std::string_view>{"fabric"}};
}

}  // namespace weft::cli
