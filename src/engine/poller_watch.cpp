#include "engine/poller_watch.hpp"

namespace weft::engine {

bool PollerWatch::lacks_a_core(Instant now, bool polled) {
  using namespace std::chrono_literals;
  // A look costs some microseconds.
  constexpr Duration between_looks = 900us;
  // A thread that runs this long without a poll is at something else.
  constexpr Duration longest_run = 1ms;
  constexpr Duration longest_wait = 250ms;

  polled_since_look_ |= polled;
  if (now - last_look_.time < between_looks) return verdict_;
  verdict_ = false;
  const pid_t poller = poller_.load(std::memory_order_relaxed);
  if (poller == 0) return false;
  const Result<Duration> cpu = cpu_time_of(poller);
  if (!cpu) return false;
  const Sample before = std::exchange(last_look_, {now, *cpu});
  if (std::exchange(polled_since_look_, false)) last_poll_ = last_look_;
  if (2 * (*cpu - before.cpu) > now - before.time || *cpu - last_poll_.cpu > longest_run ||
      now - last_poll_.time > longest_wait) {
    return false;
  }
  const Result<char> state = thread_state(process_, poller);
  return verdict_ = state && *state == 'R';
}

}  // namespace weft::engine
