// Where senders flag the channels that an engine is not reading, so that a poll need not look at
// them.
//
// A process has one board, which it shares with peers of its own user only, since whoever has it
// can delay the others. The rest ring, and the progress thread flags their channels for them.
#pragma once

#include <array>
#include <atomic>
#include <bit>

#include "base/locks.hpp"
#include "link/host.hpp"

namespace weft::link::local {

/// One engine's part.
class alignas(64) Tray {
 public:
  static constexpr std::uint32_t places = 64 * 64;

  void flag(std::uint32_t place) {
    words_[place / 64 % 64].fetch_or(bit(place));
    summary_.fetch_or(bit(place / 64));
  }
  void prefetch(std::uint32_t place) const {
    __builtin_prefetch(&summary_);
    __builtin_prefetch(&words_[place / 64 % 64]);
  }
  bool any() const { return summary_.load(std::memory_order_relaxed) != 0; }
  /// Clears the flags, and gives `visit` their places.
  template <class Visit>
  void take(Visit visit) {
    for (std::uint64_t used = summary_.exchange(0); used != 0; used &= used - 1) {
      const int word = std::countr_zero(used);
      for (std::uint64_t bits = words_[word].exchange(0); bits != 0; bits &= bits - 1)
        visit(word * 64 + std::countr_zero(bits));
    }
  }

  std::atomic<Attention> attention;

 private:
  static std::uint64_t bit(std::uint32_t number) { return std::uint64_t{1} << number % 64; }

  std::atomic<std::uint64_t> summary_;
  alignas(64) std::array<std::atomic<std::uint64_t>, 64> words_;
};

struct Board {
  Tray& tray_of(std::uint32_t place) { return trays[place / Tray::places % most_engines]; }

  std::array<Tray, most_engines> trays;
};

}  // namespace weft::link::local
