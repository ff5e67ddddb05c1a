// Tells a program that is kept from polling, for want of a core, from one that has stopped.
#pragma once

#include <unistd.h>

#include <atomic>

#include "base/threads.hpp"

namespace weft::engine {

/// Where processes outnumber cores, a progress thread that took over from every poller in the run
/// queue would use up the time that they are waiting for.
class PollerWatch {
 public:
  /// Any thread that polls calls this now and then.
  void note_poller() { poller_.store(thread_id(process_), std::memory_order_relaxed); }

  /// For the progress thread. `polled`: whether there has been any poll since its last call.
  bool lacks_a_core(Instant now, bool polled);

 private:
  const pid_t process_ = getpid();
  std::atomic<pid_t> poller_{0};

  struct Sample {
    Instant time;
    Duration cpu;
  };
  Sample last_look_{};
  Sample last_poll_{};
  bool polled_since_look_ = false;
  bool verdict_ = false;
};

}  // namespace weft::engine
