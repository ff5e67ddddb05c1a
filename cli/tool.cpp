#include "tool.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "debug/report.hpp"
#include "debug/supervision.hpp"
#include "loader.hpp"
#include "process.hpp"
#include "variables.hpp"

namespace weft::cli {
namespace {

constexpr std::string_view hardware = "hardware";

Result<std::vector<std::string>, std::string> prepare(std::string_view name,
                                                      const Invocation& invocation) {
  WEFT_TRY(program, private_file(text("weft-{}", name)));
  std::vector<std::string> command{program};
  for (const auto& [option, value] : invocation.options) {
    command.push_back(text("--{}={}", option, value));
  }
  command.emplace_back("--");
  command.insert(command.end(), invocation.operands.begin(), invocation.operands.end());
  return command;
}

/// The settings that it inherits are meant for weft0, and have no effect.
int run_on_hardware(const std::vector<std::string>& command, const Invocation& invocation) {
  for (const auto& [option, value] : invocation.options) {
    if (option == report_option ||
        std::ranges::count(setting_table(), option, &Setting::option) != 0) {
      return give_up(text("--{} is a setting of weft0, which --hardware does not use", option),
                     status::bad_usage);
    }
  }
  assign(loader_variables_without_weft());
  return become(command);
}

}  // namespace

Option hardware_option() {
  return {hardware, "", "Use the system's RDMA libraries and adapters in place of weft0"};
}

int run_tool(std::string_view name, const Invocation& invocation) {
  const auto command = prepare(name, invocation);
  if (!command) return give_up(command.error());
  if (invocation.has_flag(hardware)) return run_on_hardware(*command, invocation);
  if (const auto loaded = load_weft_in_children(); !loaded) return give_up(loaded.error());
  return run_supervised(invocation, [&] { return become(*command); });
}

}  // namespace weft::cli
