// Which way a long payload goes: through the ring, with a copy on each of two cores at once, or by
// one copy that the kernel makes. Either can be twice as quick as the other, depending on what the
// cores share, and a hypervisor changes that at any time. So both are measured.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "base/timers.hpp"

namespace weft::link::local {

/// Below this, the system call alone would take longer than the ring does.
inline constexpr std::uint32_t smallest_bulk = 16 * 1024 + 1;

enum class Way : std::uint32_t { ring, kernel };

/// What the two ways cost the side that takes the bytes in, which is what limits both.
class CopyCosts {
 public:
  /// A copy is often held up, and never hurried. So a cost falls at once, and rises slowly.
  void note(Way way, std::uint32_t bytes, Duration taken) {
    // A frame that was refused was not copied at all.
    if (taken.count() < bytes / most_bytes_per_nanosecond) return;
    float& cost = way == Way::ring ? ring_ : kernel_;
    cost = std::min(static_cast<float>(taken.count()) / static_cast<float>(bytes),
                    cost * slowest_rise);
  }
  /// The ring must win clearly, since it also takes the other core.
  Way quicker() const { return ring_ * margin > kernel_ ? Way::kernel : Way::ring; }

 private:
  static constexpr std::uint32_t most_bytes_per_nanosecond = 200;
  static constexpr float slowest_rise = 1.125;
  static constexpr float margin = 1.125;

  // Nanoseconds for each byte.
  float ring_ = std::numeric_limits<float>::infinity();
  float kernel_ = std::numeric_limits<float>::infinity();
};

/// Gives the slower way a trial now and then, so that its cost stays known.
class Trials {
 public:
  Way choose(Way quicker) const {
    if (until_trial_ > 0) return quicker;
    return quicker == Way::ring ? Way::kernel : Way::ring;
  }
  /// That many bytes have gone the way that was chosen.
  void note(std::uint32_t bytes) {
    const bool on_trial = until_trial_ <= 0;
    until_trial_ -= bytes;
    if (!on_trial) {
      until_trial_ = std::max<std::int64_t>(until_trial_, 0);
    } else if (-until_trial_ >= trial_bytes) {
      until_trial_ *= -rarity;
    }
  }

 private:
  static constexpr std::int64_t trial_bytes = 256 * 1024;
  static constexpr std::int64_t rarity = 256;

  std::int64_t until_trial_ = 16 * trial_bytes;
};

}  // namespace weft::link::local
