// weft env
#include <algorithm>
#include <cstdio>
#include <iterator>

#include "base/text.hpp"
#include "loader.hpp"
#include "middleware.hpp"
#include "subcommand.hpp"
#include "variables.hpp"
#include "words.hpp"

namespace weft::cli {
namespace {

/// A control character is left for the shell to make. The full stop guards a final newline, which
/// command substitution would drop.
std::string export_line(std::string_view name, const std::string& value) {
  if (printable(value) == value) return text("export {}={}", name, shell_quoted(value));
  std::string octal;
  for (const char byte : value) octal += text("\\{:03o}", static_cast<unsigned char>(byte));
  return text("{0}=\"$(printf '{1}.')\"; export {0}=\"${{{0}%.}}\"", name, octal);
}

int print_exports(const Invocation& invocation) {
  const auto folder = library_folder();
  if (!folder) {
    complain(folder.error());
    return status::own_failure;
  }
  std::vector<Assignment> assignments = loader_variables(*folder);
  for (const Setting& setting : setting_table()) {
    const char* const name = setting.variable.data();
    if (!variable(name).empty()) assignments.push_back({name, variable(name)});
  }
  std::ranges::copy(middleware_variables(invocation), std::back_inserter(assignments));
  for (const auto& [name, value] : assignments) std::puts(export_line(name, value).c_str());
  if (std::fflush(stdout) == 0) return 0;
  complain(text("cannot write the exports: {}", errno_text(errno)));
  return status::own_failure;
}

}  // namespace

Subcommand env_subcommand() {
  return {.name = "env",
          .summary = "Print the same settings as shell exports",
          .description =
              "After eval \"$(weft env)\", every program that the shell starts has the device "
              "weft0. What LD_PRELOAD, LD_LIBRARY_PATH and ASAN_OPTIONS already hold is kept.",
          .operands = Operands::none,
          .own_options = {rdma_only_option()},
          .run = print_exports};
}

}  // namespace weft::cli
