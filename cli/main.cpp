// Parses the command line and starts a subcommand. Only this file pays for compiling CLI11.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdio>

#include "base/text.hpp"
#include "subcommand.hpp"
#include "variables.hpp"
#include "words.hpp"

namespace weft::cli {
namespace {

using Words = std::vector<std::string>;
constexpr std::size_t help_column = 30;

const Subcommand* find_subcommand(std::string_view name) {
  const auto found = std::ranges::find(subcommands(), name, &Subcommand::name);
  return found == subcommands().end() ? nullptr : &*found;
}

/// Removes and returns the operands. CLI11 never sees them, so a command's own options and
/// brackets reach it as they were typed.
Words take_operands(const Subcommand& subcommand, Words& words) {
  const std::vector<Option> options = subcommand.options();
  Words operands;
  auto word = words.begin() + 1;
  while (word != words.end() && *word != "--") {
    if (!word->starts_with('-')) {
      if (subcommand.operands != Operands::words) break;
      operands.push_back(*word);
      word = words.erase(word);
      continue;
    }
    const bool takes_next = std::ranges::any_of(options, [&](const Option& option) {
      return !option.syntax.empty() && *word == text("--{}", option.name);
    });
    if (++word != words.end() && takes_next && *word != "--") ++word;
  }
  operands.insert(operands.end(), word != words.end() && *word == "--" ? word + 1 : word,
                  words.end());
  words.erase(word, words.end());
  return operands;
}

class Help : public CLI::Formatter {
 public:
  std::string make_usage(const CLI::App* app, std::string /*name*/) const override {
    const Subcommand* const subcommand = find_subcommand(app->get_name());
    if (subcommand == nullptr) return "\nUsage: weft SUBCOMMAND [OPTION...]\n";
    return text("\nUsage: weft {} [OPTION...]{}\n", subcommand->name, subcommand->operand_syntax());
  }
};

void declare(CLI::App& app, const Subcommand& subcommand, Invocation& invocation) {
  CLI::App& parser =
      *app.add_subcommand(std::string(subcommand.name), std::string(subcommand.summary));
  parser.footer(wrap(subcommand.description, 100));
  for (const Option& option : subcommand.options()) {
    const std::string name = text("--{}", option.name);
    const std::string variable =
        option.setting == nullptr ? "" : text(" [{}]", option.setting->variable);
    const std::string help = wrap(option.help + variable, 100 - help_column);
    const auto keep = [&invocation, key = option.name](const std::string& value) {
      invocation.options[key] = value;
    };
    if (option.syntax.empty()) {
      const auto count = [keep](std::int64_t times) { keep(times > 0 ? "1" : "0"); };
      parser.add_flag_function(name, count, help);
    } else if (option.setting != nullptr && option.setting->separator != '\0') {
      parser.add_option_function<std::string>(name, keep, help)
          ->type_name(std::string(option.syntax))
          ->join(option.setting->separator);
    } else {
      parser.add_option_function<std::string>(name, keep, help)
          ->type_name(std::string(option.syntax))
          ->take_last();
    }
  }
}

Result<void, std::string> check_operands(const Subcommand& subcommand, const Words& operands) {
  if (subcommand.operands == Operands::command) {
    if (!operands.empty()) return {};
    return fail(text("{0} needs a command, as in: weft {0} -- ibv_devinfo", subcommand.name));
  }
  const std::string syntax = subcommand.operand_syntax();
  const std::size_t most = std::ranges::count(syntax, ' ');
  if (operands.size() < most - std::ranges::count(syntax, '[')) {
    return fail(text("{0} needs more: weft {0}{1}", subcommand.name, syntax));
  }
  if (operands.size() <= most) return {};
  return fail(text("{} did not expect '{}'", subcommand.name, operands[most]));
}

Result<int, std::string> dispatch(Words words) {
  Invocation invocation;
  CLI::App app("Weft: an RDMA adapter in software, for unmodified programs", "weft");
  app.formatter(std::make_shared<Help>());
  app.get_formatter()->column_width(help_column);
  app.set_version_flag("--version", "weft " WEFT_VERSION);
  for (const Subcommand& each : subcommands()) declare(app, each, invocation);

  const Subcommand* const subcommand = words.empty() ? nullptr : find_subcommand(words[0]);
  if (subcommand != nullptr) {
    invocation.operands = take_operands(*subcommand, words);
  } else if (!words.empty() && !words[0].starts_with('-')) {
    return fail(text("there is no subcommand '{}'; see weft --help", words[0]));
  }
  try {
    app.parse(Words(words.rbegin(), words.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return fail(std::string(error.what()));
  }
  if (subcommand == nullptr) {
    std::fputs(app.help().c_str(), stderr);
    return status::bad_usage;
  }
  WEFT_CHECK(check_operands(*subcommand, invocation.operands));
  WEFT_TRY(settings, apply_settings(invocation.options));
  invocation.settings = settings;
  return subcommand->run(invocation);
}

}  // namespace
}  // namespace weft::cli

// LeakSanitizer asks this at exit in a sanitized build. It cannot examine a process whose lab has
// ended.
[[gnu::visibility("default")]] int skips_leak_check() __asm__("__lsan_is_turned_off");
int skips_leak_check() { return 1; }

int main(int count, char** words) {
  using namespace weft::cli;
  try {
    const auto outcome = dispatch({words + std::min(count, 1), words + count});
    if (outcome) return *outcome;
    complain(outcome.error());
    return status::bad_usage;
  } catch (const std::exception& error) {
    complain(error.what());
    return status::own_failure;
  }
}
