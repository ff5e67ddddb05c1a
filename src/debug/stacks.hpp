// The program's stacks, as modules and offsets. The `weft` command turns those into source lines.
#pragma once

#include <map>
#include <set>

#include "base/formats/finding.hpp"

namespace weft::debug {

/// Keeps each distinct stack once, for good, so that equal stacks have equal addresses.
class Stacks {
 public:
  struct Place {
    const std::string* module;
    std::uintptr_t offset;
    std::uintptr_t address;

    friend bool operator<(const Place& a, const Place& b) { return a.address < b.address; }
  };
  using Stack = std::vector<Place>;

  /// The caller's stack, from where the program entered this library.
  const Stack& here();

  /// Adds the names that the modules export.
  static std::vector<Frame> frames_of(const Stack& stack);

 private:
  Place locate(std::uintptr_t address);

  std::set<Stack> stacks_;
  std::map<std::vector<std::uintptr_t>, const Stack*> seen_;  // with this library's frames
  std::map<std::string, std::string> paths_;                  // by the loader's name for the module
};

}  // namespace weft::debug
