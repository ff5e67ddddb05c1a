// The progress thread: it serves the engines whose program does not poll, and the control path's
// sockets and timers.
#pragma once

#include <pthread.h>

#include "engine/engine.hpp"

namespace weft::engine {

class Progress : Pinned {
 public:
  /// The reactor's name for the UDP socket. Lower ones are the engines'.
  static constexpr std::uint32_t udp_caller = most_engines;

  /// `finish` does what the control path has put off.
  Progress(Commons& commons, std::function<void()> finish);

  Status start();
  /// Releases the control lock while it waits for the thread.
  void stop(Lock& held);
  static bool is_caller();

 private:
  void run();
  /// Returns when to look again.
  Instant step(const Reactor::Ready& ready);
  Instant attend_to_engines(Instant now);
  /// False if the lock was not to be had.
  bool attend_to_control(const Reactor::Ready& ready);
  template <class Visitor>
  void for_each_engine(Visitor visit);

  Commons& commons_;
  Reactor& reactor_;
  std::function<void()> finish_;
  std::atomic<bool> stopping_{false};
  pthread_t thread_{};
};

}  // namespace weft::engine
