// The program's stacks, as modules and offsets. The `weft` command turns those into source lines.
#pragma once

#include <map>
#include <set>
#include <span>
#include <unordered_map>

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

  /// A return address, which stays in its place for as long as its function runs.
  struct Return {
    std::uintptr_t slot = 0;
    std::uintptr_t value = 0;

    /// False in doubt.
    bool has_happened() const;
  };
  struct Site {
    const Stack* stack;
    std::vector<Return> returns;  // innermost first; empty where the processor hides them

    /// That of the function whose frame holds `address`, or else an empty one.
    Return return_above(std::uintptr_t address) const;
  };
  /// The same for a post, which comes from few places and cannot afford to unwind each time. The
  /// result lasts until the next call.
  [[gnu::noinline]] const Site& site_here();

  /// Adds the names that the modules export.
  static std::vector<Frame> frames_of(const Stack& stack);

 private:
  const Stack& intern(std::span<const std::uintptr_t> found);
  Place locate(std::uintptr_t address);

  std::set<Stack> stacks_;
  std::unordered_map<std::uintptr_t, std::vector<Site>> sites_;  // by stack pointer
  Site unrepeatable_{};
  std::map<std::vector<std::uintptr_t>, const Stack*> seen_;  // with this library's frames
  std::map<std::string, std::string> paths_;                  // by the loader's name for the module
};

}  // namespace weft::debug
