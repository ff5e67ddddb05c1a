// When to probe an RDMA peer. A host that vanishes shows only when something is sent to it.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>

#include "protocols/bridge/loop.hpp"

namespace weft::bridge {

/// Calls back a second after the last activity, and then at doubling pauses of up to a minute.
class Prober {
 public:
  Prober(Loop& loop, std::function<void()> probe)
      : probe_(std::move(probe)), timer_(loop, [this] { on_silence(); }) {
    wait(longest_silence);
  }

  void note_activity() { wait(shortest_silence); }

 private:
  static constexpr std::chrono::seconds shortest_silence{1};
  static constexpr std::chrono::seconds longest_silence{60};

  void wait(std::chrono::seconds silence) {
    silence_ = silence;
    timer_.start(silence);
  }
  void on_silence() {
    wait(std::min(2 * silence_, longest_silence));
    probe_();
  }

  std::function<void()> probe_;
  std::chrono::seconds silence_{};
  Timer timer_;
};

}  // namespace weft::bridge
