// The WEFT_* variables: setting them from options, and catching mistakes in them.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/settings.hpp"
#include "loader.hpp"

namespace weft::cli {

/// Empty if the variable is unset.
std::string variable(const char* name);

/// Puts the options that are settings into the environment, then checks all of it. The error
/// names the option or variable at fault. A WEFT_* name that resembles none of ours may belong
/// to someone's script, so it gets only a warning.
Result<Settings, std::string> apply_settings(
    const std::map<std::string_view, std::string>& options);

void assign(const std::vector<Assignment>& assignments);

/// Sets the loader's variables, so that the programs started from here on use Weft.
Result<void, std::string> load_weft_in_children();

}  // namespace weft::cli
