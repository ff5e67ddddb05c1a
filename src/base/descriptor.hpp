// File descriptors that Weft owns.
#pragma once

#include <string>
#include <utility>

#include "base/result.hpp"

namespace weft {

class Descriptor {
 public:
  enum class OnFork {
    close,  // a child that kept it would hide its parent's death, or hold its names
    keep,   // the program sees this one, and may close it in a child
  };

  Descriptor() = default;
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  /// Takes the return value of a call that makes a descriptor; a negative one gives errno.
  /// Needs the adapter's lock, as does destruction, so that a fork sees a consistent set.
  static Result<Descriptor> adopt(int number, OnFork on_fork = OnFork::close);

  /// For a forked child, which then abandons the owners without destroying them.
  static void close_all_after_fork();

  int number() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

/// The whole of a file under /proc or /sys.
Result<std::string> read_file(const std::string& path);
Result<Descriptor> open_to_read(const std::string& path);
Result<std::string> read_rest(const Descriptor& file);

}  // namespace weft
