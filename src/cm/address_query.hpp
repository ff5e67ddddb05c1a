// The wait of rdma_resolve_addr for a neighbour to answer.
#pragma once

#include "base/pinned.hpp"
#include "base/timers.hpp"
#include "cm/network.hpp"
#include "cm/timing.hpp"

namespace weft::cm {

class AddressQuery : Pinned {
 public:
  /// `on_end` hears whether the answer came in time, and may destroy the query.
  AddressQuery(Timers& timers, Way way, Duration timeout, std::function<void(bool)> on_end)
      : timers_(timers),
        way_(std::move(way)),
        deadline_(timers.now() + timeout),
        on_end_(std::move(on_end)),
        timer_(timers, [this] { look(); }) {
    wait();
  }

 private:
  void wait() {
    pause_ = timing::next_neighbour_pause(pause_);
    timer_.start_at(std::min(timers_.now() + pause_, deadline_));
  }

  void look() {
    const bool answered = !way_.awaits_neighbour();
    if (!answered && timers_.now() < deadline_) return wait();
    std::exchange(on_end_, {})(answered);
  }

  Timers& timers_;
  Way way_;
  Instant deadline_;
  Duration pause_{};
  std::function<void(bool)> on_end_;
  Timer timer_;
};

}  // namespace weft::cm
