// weft run
#include "base/text.hpp"
#include "debug/supervision.hpp"
#include "middleware.hpp"
#include "process.hpp"
#include "subcommand.hpp"
#include "traffic_watch.hpp"
#include "variables.hpp"

namespace weft::cli {
namespace {

int run_requiring_traffic(const std::vector<std::string>& command) {
  const auto watch = TrafficWatch::start();
  if (!watch) return give_up(watch.error());
  const auto ending = supervise([&] { return become(command); });
  if (!ending) {
    return give_up(text("cannot run '{}': {}", command[0], errno_text(ending.error().value)));
  }
  return pass_on(watch->judge(*ending, command[0]));
}

int run(const Invocation& invocation) {
  if (const auto loaded = load_weft_in_children(); !loaded) return give_up(loaded.error());
  const auto time_limit = read_timeout(invocation);
  if (!time_limit) return give_up(time_limit.error(), status::bad_usage);
  const auto program = [&] {
    assign(middleware_variables(invocation));
    return invocation.has_flag(require_traffic) ? run_requiring_traffic(invocation.operands)
                                                : become(invocation.operands);
  };
  return run_supervised(invocation, program, *time_limit);
}

}  // namespace

Subcommand run_subcommand() {
  std::vector<Option> options = supervision_options();
  options.push_back({require_traffic, "",
                     text("Exit with {} if the command succeeds although none of its "
                          "processes in this network namespace moved RDMA data",
                          status::no_traffic)});
  options.push_back(rdma_only_option());
  options.push_back(
      {timeout_option, "TIME",
       text("After this time, as in 90s, say what the command waits for, kill it and exit with {}",
            status::timed_out)});
  return {
      .name = "run",
      .summary = "Run a command with the RDMA device weft0",
      .description =
          "The command and its children use Weft in place of libibverbs and librdmacm. Its "
          "exit status and signals pass through. The status is 126 if it cannot be executed "
          "and 127 if it is not found. It is 66 if the command succeeds but --check has findings.",
      .operands = Operands::command,
      .own_options = options,
      .run = run};
}

}  // namespace weft::cli
