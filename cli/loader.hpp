// Where the libraries are, and the variables that make the dynamic loader pick them.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace weft::cli {

inline constexpr std::array library_names{"libibverbs.so.1", "librdmacm.so.1"};
/// No program links it, and it works only if it is preloaded.
inline constexpr const char* hooks_name = "libweft-hooks.so";

/// The path of `name` in the installation's private folder, if it can be read.
Result<std::string, std::string> private_file(std::string_view name);

/// The folder that holds both libraries, found from this executable's real place, under a name
/// that the loader's lists can carry.
Result<std::string, std::string> library_folder();

struct Assignment {
  const char* name;
  std::string value;
};

/// Extends what the environment has. Applying the result and asking again changes nothing.
std::vector<Assignment> loader_variables(const std::string& folder);

/// What the environment has, less whatever leads to a library of Weft's.
std::vector<Assignment> loader_variables_without_weft();

}  // namespace weft::cli
