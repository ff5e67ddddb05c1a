// weft lab
#include <sys/mman.h>

#include "base/text.hpp"
#include "debug/supervision.hpp"
#include "lab/actions.hpp"
#include "lab/enclosure.hpp"
#include "lab/first_process.hpp"
#include "middleware.hpp"
#include "process.hpp"
#include "variables.hpp"

namespace weft::cli {
namespace {

int start_lab(const lab::Plan& plan, const Invocation& invocation) {
  std::optional<TrafficWatch> traffic;
  if (invocation.has_flag(require_traffic)) {
    auto watch = TrafficWatch::start();
    if (!watch) return give_up(watch.error());
    traffic = std::move(*watch);
  }
  // The lab's first process cannot end itself by the command's signal, so it leaves word of it.
  void* const shared =
      mmap(nullptr, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return give_up(text("cannot map a page: {}", errno_text(errno)));
  int& command_ending = *static_cast<int*>(shared);

  if (const lab::Outcome enclosed = lab::enclose(); !enclosed) return give_up(enclosed.error());
  const Result<int> ending = supervise([&] {
    const auto outcome = lab::run_lab(plan, invocation, traffic ? &*traffic : nullptr);
    if (!outcome) return give_up(outcome.error());
    command_ending = *outcome;
    return 0;
  });
  if (!ending) return give_up(text("cannot start a process: {}", errno_text(ending.error().value)));
  return pass_on(*ending != 0 ? *ending : command_ending);
}

int run_lab_or_action(const Invocation& invocation) {
  if (invocation.options.empty()) {
    if (const std::optional<int> result = lab::try_action(invocation.operands)) return *result;
  }
  const auto plan = lab::read_plan(invocation);
  if (!plan) return give_up(plan.error(), status::bad_usage);
  if (const auto loaded = load_weft_in_children(); !loaded) return give_up(loaded.error());
  return run_supervised(invocation, [&] { return start_lab(*plan, invocation); });
}

}  // namespace

Subcommand lab_subcommand() {
  std::vector<Option> options = lab::plan_options();
  options.push_back(supervision_options().front());
  options.push_back({require_traffic, "",
                     text("Exit with {} if the command succeeds although no host moved RDMA data",
                          status::no_traffic)});
  options.push_back(rdma_only_option());
  static const std::string description = text(
      "Makes hosts named host0, host1 and so on, joined by a network that leads nowhere else, and "
      "runs the command on host0. When that ends, so does the lab. ssh and mpirun reach the other "
      "hosts. Inside a lab, weft lab also takes: {}.",
      lab::describe_actions());
  return {.name = "lab",
          .summary = "Run a command on a cluster of hosts, without root",
          .description = description,
          .operands = Operands::command,
          .own_options = options,
          .run = run_lab_or_action};
}

}  // namespace weft::cli
