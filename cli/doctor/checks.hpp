// The checks of `weft doctor`. Each tries the thing itself; configuration only explains a result.
#pragma once

#include <string>
#include <vector>

#include "base/settings.hpp"

namespace weft::cli::doctor {

enum class Verdict { ok, off, note, problem };

struct Finding {
  Verdict verdict;
  std::string subject;
  std::string detail;
};

Finding check_shared_memory();
Finding check_abstract_sockets();
Finding check_transfer(const std::string& library_folder);
std::vector<Finding> check_fast_paths(const Settings& settings);
std::vector<Finding> check_program(const std::string& name, const std::string& library_folder);

}  // namespace weft::cli::doctor
