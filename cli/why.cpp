// weft why
#include "debug/waits.hpp"

namespace weft::cli {
namespace {

int say_why(const Invocation& invocation) {
  const auto lines = explain_waits(invocation);
  if (!lines) return give_up(lines.error(), status::problem_found);
  if (lines->empty()) complain("no process of this user and network namespace has a device open");
  return print_out(*lines);
}

}  // namespace

Subcommand why_subcommand() {
  return {.name = "why",
          .summary = "Say what a stuck program waits for",
          .description =
              "Shows what each thread and queue pair of the process waits for, and does the same "
              "for the processes on this host or in this lab that it depends on. It names a cycle "
              "as a deadlock. Without a PID it shows every process that weft ps would list.",
          .operands = Operands::words,
          .run = say_why,
          .word_syntax = "[PID]",
          .only_settings = std::vector<std::string_view>{"fabric"}};
}

}  // namespace weft::cli
