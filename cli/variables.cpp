#include "variables.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <climits>
#include <cstdlib>

#include "base/formats/record.hpp"
#include "base/text.hpp"
#include "loader.hpp"
#include "subcommand.hpp"
#include "witness/witness.hpp"
#include "words.hpp"

namespace weft::cli {
namespace {

constexpr std::string_view prefix = "WEFT_";

bool is_known(std::string_view name) {
  return name == traffic_socket_variable || name == journal_variable || name == census_variable ||
         name == witness::folder_variable ||
         std::ranges::count(setting_table(), name, &Setting::variable) != 0;
}

/// The variable that `name` probably misspells, or nothing.
std::string_view likely_meant(std::string name) {
  for (char& letter : name) letter = std::toupper(static_cast<unsigned char>(letter));
  for (const Setting& setting : setting_table()) {
    // Two slips turn one short word into another: WEFT_LIB is no attempt at WEFT_LINK.
    const std::size_t slips = setting.variable.size() - prefix.size() > 5 ? 2 : 1;
    if (edit_distance(name, setting.variable) <= slips) return setting.variable;
  }
  return {};
}

/// The command may change its directory before it reads a setting.
std::string absolute(const std::string& path) {
  std::array<char, PATH_MAX> here{};
  if (path.empty() || path.starts_with('/') || getcwd(here.data(), here.size()) == nullptr)
    return path;
  return text("{}/{}", here.data(), path);
}

Result<void, std::string> check_names() {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    const std::string name(assignment.substr(0, assignment.find('=')));
    if (!name.starts_with(prefix) || is_known(name)) continue;
    if (const std::string_view meant = likely_meant(name); !meant.empty()) {
      return fail(text("{} is not a setting; did you mean {}?", name, meant));
    }
    complain(text("{} is not a setting and has no effect", name));
  }
  return {};
}

}  // namespace

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

Result<Settings, std::string> apply_settings(
    const std::map<std::string_view, std::string>& options) {
  for (const Setting& setting : setting_table()) {
    const auto given = options.find(setting.option);
    if (given == options.end()) continue;
    Settings trial;
    if (const auto stored = setting.store(trial, given->second); !stored) {
      return fail(text("--{} is '{}'; expected {}", setting.option, given->second, stored.error()));
    }
    const std::string value = setting.syntax == "FILE" ? absolute(given->second) : given->second;
    setenv(setting.variable.data(), value.c_str(), 1);
  }
  WEFT_CHECK(check_names());
  return read_settings();
}

void assign(const std::vector<Assignment>& assignments) {
  for (const auto& [name, value] : assignments) setenv(name, value.c_str(), 1);
}

Result<void, std::string> load_weft_in_children() {
  WEFT_TRY(folder, library_folder());
  assign(loader_variables(folder));
  return {};
}

}  // namespace weft::cli
