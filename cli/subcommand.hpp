// Subcommands as data. The parser, --help, the man page and the completions all read these.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/formats/record.hpp"
#include "base/settings.hpp"

namespace weft::cli {

/// The command's own exit statuses. The last four follow timeout(1), env(1) and the shells.
namespace status {
inline constexpr int problem_found = 1;
inline constexpr int bad_usage = 2;
inline constexpr int no_traffic = 65;
inline constexpr int findings = status_after_findings;
inline constexpr int timed_out = 124;
inline constexpr int own_failure = 125;
inline constexpr int cannot_execute = 126;
inline constexpr int not_found = 127;
}  // namespace status

struct Option {
  std::string_view name;    // without the dashes
  std::string_view syntax;  // empty for a flag; choices are joined by '|'
  std::string help;
  const Setting* setting = nullptr;  // null for an option of one subcommand
};

/// What was asked for. Options that are settings are also in the environment by now.
struct Invocation {
  Settings settings;
  std::map<std::string_view, std::string> options;  // those given; a flag's value is "1" or "0"
  std::vector<std::string> operands;

  bool has_flag(std::string_view name) const {
    const auto found = options.find(name);
    return found != options.end() && found->second == "1";
  }
  std::string value_or(std::string_view name, std::string_view fallback) const {
    const auto found = options.find(name);
    return std::string(found != options.end() ? found->second : fallback);
  }
};

/// Options may follow `words`, whereas everything after a program or command is that one's own.
enum class Operands { none, optional_program, command, words };

struct Subcommand {
  std::string_view name;
  std::string_view summary;
  std::string_view description;
  Operands operands;
  std::vector<Option> own_options;
  int (*run)(const Invocation& invocation);
  /// For Operands::words, as in "PID SPEC"; one in brackets may be left out.
  std::string_view word_syntax;
  /// For one that has no use for the others.
  std::optional<std::vector<std::string_view>> only_settings;

  /// One for each setting, then its own.
  std::vector<Option> options() const;
  std::string operand_syntax() const;
};

Subcommand run_subcommand();
Subcommand lab_subcommand();
Subcommand env_subcommand();
Subcommand doctor_subcommand();
Subcommand sweep_subcommand();
Subcommand inject_subcommand();
Subcommand ps_subcommand();
Subcommand top_subcommand();
Subcommand why_subcommand();
Subcommand ping_subcommand();
Subcommand bridge_subcommand();
Subcommand ether_subcommand();

std::span<const Subcommand> subcommands();

/// Writes to stdout, and gives the status to exit with.
int print_out(std::string_view lines);

/// Prints one line on stderr, beginning "weft: ", whatever bytes the message holds.
void complain(std::string_view message);
/// The same, for `return give_up(...)`.
int give_up(std::string_view message, int exit_status = status::own_failure);

}  // namespace weft::cli
