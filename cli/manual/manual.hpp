// The documents that the build generates from the tables of subcommands and settings.
#pragma once

#include <string>

namespace weft::cli::manual {

std::string man_page();
std::string bash_completion();
std::string zsh_completion();

}  // namespace weft::cli::manual
