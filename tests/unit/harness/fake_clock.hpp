#pragma once

#include <algorithm>

#include "base/timers.hpp"

namespace weft::test {

/// Time passes only when a test says so.
class FakeClock final : public Timers {
 public:
  Instant now() const override { return now_; }

  /// Runs the next timers, if they are due by `limit`. Otherwise moves to `limit` and gives false.
  bool tick_until(Instant limit) {
    const std::optional<Instant> next = earliest();
    const bool due = next && *next <= limit;
    now_ = std::max(now_, due ? *next : limit);
    run_due();
    return due;
  }

  /// The deadline that was last announced as the earliest.
  std::optional<Instant> announced;

 private:
  void on_earliest(Instant deadline) override { announced = deadline; }

  Instant now_;
};

}  // namespace weft::test
