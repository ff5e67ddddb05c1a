// What the program's threads sleep on, as /proc shows it, and whether they can be woken.
#pragma once

#include <map>

#include "abi/verbs_handles.hpp"
#include "debug/room.hpp"

namespace weft::debug {

struct ThreadState {
  enum Doing : std::uint8_t {
    running,
    reading,     // one descriptor, as the calls that wait for an event do
    watching,    // several, by poll or epoll, with no time limit
    locked_out,  // on a futex, with no time limit
    elsewhere,
  };

  pid_t id;
  Doing doing;
  std::vector<int> descriptors;
  std::uint64_t sleeps;  // the same for as long as it does not wake
};

/// Without Weft's own. Empty where /proc does not tell.
std::vector<ThreadState> look_at_threads();

/// Why a thread that sleeps on `channel` will not hear of a completion that is there, and the
/// remedy. Empty if it will, or if nothing says that it should.
std::string explain_deafness(Session& session, const verbs::CompletionChannel& channel);

/// Explains a thread that lies in ibv_get_cq_event beside such a completion.
class SleeperWatch : Pinned {
 public:
  explicit SleeperWatch(Session& session);

  /// Needs only the lock of the events.
  void note_sleeper();

 private:
  void look();

  Session& session_;
  std::atomic<bool> is_on_{false};
  std::atomic<bool> has_news_{false};
  Duration pause_{};
  /// The threads that were deaf at the last look, with their counts of sleeps and whether that has
  /// been explained.
  std::map<pid_t, std::pair<std::uint64_t, bool>> suspects_;
  Timer timer_;
};

}  // namespace weft::debug
