// Whether a poll should stay a moment for a WRITE that is about to come. It reads no clock.
#pragma once

#include <cstdint>

#include "base/backoff.hpp"
#include "base/timers.hpp"

namespace weft::engine {

/// Programs that talk in WRITEs poll until their own has completed, and then spin on the memory
/// that the answer will change. The answer comes just after the last poll, so it needs the progress
/// thread, and waking that takes several round trips' time. Once that has been seen, the poll which
/// ends the last outstanding request waits for the answer. It needs the engine's lock.
class Anticipation {
 public:
  /// Running totals.
  struct Traffic {
    std::uint64_t bytes_sent = 0;
    std::uint64_t writes_landed = 0;
  };

  /// The peer's first answers come by way of its own progress thread.
  static constexpr Duration longest_wait = std::chrono::microseconds{60};
  /// After waiting in vain, up to this many more WRITEs must be missed before the next try.
  static constexpr std::uint32_t longest_abstinence = 1024;

  bool is_on() const { return on_; }
  /// The progress thread has had to take in a WRITE.
  void on_missed_write(Traffic traffic);
  /// For a poll that leaves no request outstanding: whether we have spoken last.
  bool expects_answer(Traffic traffic);
  void on_waited(Traffic traffic);

 private:
  bool on_ = false;
  Traffic seen_;
  Backoff tries_{longest_abstinence};
};

}  // namespace weft::engine
