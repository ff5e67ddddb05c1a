#pragma once

#include <algorithm>
#include <cstdint>

namespace weft {

/// Says how often something that may be in vain is worth another try.
class Backoff {
 public:
  explicit Backoff(std::uint32_t most_skipped) : most_skipped_(most_skipped) {}

  /// False for the turns that are to be skipped.
  bool may_try() {
    if (to_skip_ == 0) return true;
    --to_skip_;
    return false;
  }
  void on_success() { penalty_ -= penalty_ != 0 ? 1 : 0; }
  void on_failure() { to_skip_ = penalty_ = std::min(2 * penalty_ + 2, most_skipped_); }

 private:
  std::uint32_t most_skipped_;
  std::uint32_t penalty_ = 0;
  std::uint32_t to_skip_ = 0;
};

}  // namespace weft
