// weft inject
#include "base/formats/control.hpp"
#include "base/formats/fault_spec.hpp"
#include "base/text.hpp"
#include "debug/processes.hpp"

namespace weft::cli {
namespace {

constexpr std::string_view remove_option = "remove";

Result<Record, std::string> make_request(const Invocation& invocation) {
  const std::string& list = invocation.operands[1];
  if (invocation.has_flag(remove_option) && list == "all")
    return Record{control::withdraw, {{"faults", list}}};
  const auto faults = parse_faults(list);
  if (!faults) return fail(text("the fault is '{}'; expected {}", list, faults.error()));
  if (faults->empty()) return fail(std::string("the fault is empty"));
  for (const FaultSpec& fault : *faults) {
    if (fault.process != 0 && !invocation.has_flag(remove_option))
      return fail(text("'process' has no place in '{}'; the PID chooses", list));
  }
  Record request{invocation.has_flag(remove_option) ? control::withdraw : control::inject,
                 {{"faults", list}}};
  if (invocation.settings.seed) request.fields.emplace_back("seed", *invocation.settings.seed);
  if (request.line().size() <= control::longest_request) return request;
  return fail(text("the faults are longer than {} bytes", control::longest_request));
}

/// Gives the exit status.
int tell_outcome(const Answer& answer) {
  if (!answer.responded()) {
    return give_up(
        text("process {} is not responding; it takes the fault if it runs again", answer.pid),
        status::problem_found);
  }
  const std::string name = text("{} {}", answer.pid, printable(answer.summary().word("program")));
  std::string lines;
  for (const Record& record : answer.records) {
    if (record.type == "error")
      return give_up(text("{}: {}", name, record.word("message")), status::problem_found);
    if (record.type == "withdrawn")
      lines += text("{}: '{}' is removed\n", name, printable(record.word("spec")));
    if (record.type != "fault") continue;
    lines += text("{}: '{}' {}\n", name, printable(record.word("spec")),
                  record.number("fired") != 0 ? "has fired" : "is armed");
  }
  return print_out(lines);
}

int inject(const Invocation& invocation) {
  const auto request = make_request(invocation);
  if (!request) return give_up(request.error(), status::bad_usage);
  const auto contacts = find_processes(invocation);
  if (!contacts) return give_up(contacts.error(), status::problem_found);
  const std::vector<Answer> answers = ask(*contacts, *request);
  if (answers.empty()) return give_up("the process has closed the device", status::problem_found);
  int result = 0;
  for (const Answer& answer : answers) result = std::max(result, tell_outcome(answer));
  return result;
}

}  // namespace

Subcommand inject_subcommand() {
  return {
      .name = "inject",
      .summary = "Give a fault to a process that is running",
      .description =
          "SPEC is as for --fault, and its times and counts start now. The process must be "
          "this user's and have a device open. If PID has not, as with a shell or a supervising "
          "weft run, the fault goes to those of its descendants that have.",
      .operands = Operands::words,
      .own_options = {{remove_option, "",
                       "Take away the fault that was given as SPEC, or all if SPEC is all"}},
      .run = inject,
      .word_syntax = "PID SPEC",
      .only_settings = std::vector<std::string_view>{"seed"}};
}

}  // namespace weft::cli
