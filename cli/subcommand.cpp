#include "subcommand.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/text.hpp"

namespace weft::cli {

std::vector<Option> Subcommand::options() const {
  std::vector<Option> all;
  for (const Setting& setting : setting_table()) {
    if (only_settings && std::ranges::count(*only_settings, setting.option) == 0) continue;
    std::string help(setting.help);
    if (!setting.syntax.empty() && !setting.fallback.empty()) {
      help += text(" (default: {})", setting.fallback);
    }
    all.push_back({setting.option, setting.syntax, help, &setting});
  }
  all.insert(all.end(), own_options.begin(), own_options.end());
  return all;
}

std::string Subcommand::operand_syntax() const {
  switch (operands) {
    case Operands::optional_program:
      return " [PROGRAM]";
    case Operands::command:
      return " [--] COMMAND [ARGUMENT...]";
    case Operands::words:
      return text(" {}", word_syntax);
    case Operands::none:
      break;
  }
  return "";
}

std::span<const Subcommand> subcommands() {
  static const std::array all{run_subcommand(),    lab_subcommand(),    env_subcommand(),
                              doctor_subcommand(), sweep_subcommand(),  inject_subcommand(),
                              ps_subcommand(),     top_subcommand(),    why_subcommand(),
                              ping_subcommand(),   bridge_subcommand(), ether_subcommand()};
  return all;
}

int print_out(std::string_view lines) {
  std::fwrite(lines.data(), 1, lines.size(), stdout);
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return 0;
  return give_up(text("cannot write the output: {}", errno_text(errno)));
}

void complain(std::string_view message) {
  std::fputs(text("weft: {}\n", printable(message)).c_str(), stderr);
}

int give_up(std::string_view message, int exit_status) {
  complain(message);
  return exit_status;
}

}  // namespace weft::cli
