#include "adapter/progress.hpp"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "base/own_thread.hpp"
#include "base/race_detector.hpp"
#include "inspect/explain.hpp"

namespace weft::adapter {
namespace {

using namespace std::chrono_literals;
using link::Attention;

constexpr int tick_ms = 1;
constexpr int longest_tick_ms = 32;
constexpr int endless = -1;
constexpr std::size_t batch = 16;
constexpr Duration linger_time = 40us;
constexpr std::uint32_t longest_linger_backoff = 64;
constexpr std::uint32_t empty_polls_before_yield = 128;
constexpr std::uint32_t checks_that_prove_attention = 64;

/// Since Linux 6.12 a thread with a short slice preempts a spinning one when it wakes.
void ask_for_short_slice() {
  struct {
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t runtime, deadline, period;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
      attributes.policy != SCHED_OTHER)
    return;
  attributes.runtime = Duration{100us}.count();
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

Status Progress::start() {
  WEFT_TRY(thread, own_thread::start<&Progress::run>(*this));
  thread_ = thread;
  return {};
}

void Progress::stop(Lock& held) {
  stopping_ = true;
  reactor_.interrupt();
  held.unlock();
  pthread_join(thread_, nullptr);
  held.lock();
}

bool Progress::on_idle() {
  links_.on_idle(reactor_.now());
  if (++checks_since_served_ == checks_that_prove_attention) links_.declare_attended();
  return empty_polls_ >= empty_polls_before_yield;
}

void Progress::introduce_poller() {
  poller_.note_poller();
  mutex_.favour_caller();
}

void Progress::expect_sleep() {
  expecting_sleep_.store(true, std::memory_order_relaxed);
  polls_seen_.store(polls_.load(std::memory_order_relaxed), std::memory_order_relaxed);
  if (attention_.load(std::memory_order_relaxed) == Attention::polling) announce(Attention::asleep);
}

void Progress::on_backlog() {
  if (attention_.load(std::memory_order_relaxed) == Attention::asleep) reactor_.interrupt();
}

void Progress::announce(Attention attention) {
  attention_.store(attention, std::memory_order_relaxed);
  // A peer on this host waits for a slow poller without error. Another host would time out.
  const bool slow = attention == Attention::polling && tick_ms_ != tick_ms;
  links_.announce(attention, slow ? Attention::asleep : attention);
}

bool Progress::program_polls() {
  const std::uint32_t polls = polls_.load(std::memory_order_relaxed);
  const std::uint32_t count = polls - polls_seen_.exchange(polls, std::memory_order_relaxed);
  const bool sleeps = expecting_sleep_.exchange(false, std::memory_order_relaxed);
  if (tick_ms_ == tick_ms && count >= polls_that_count) return true;
  const bool starved = !sleeps && poller_.lacks_a_core(reactor_.now(), count != 0);
  tick_ms_ = starved ? std::min(2 * tick_ms_, longest_tick_ms) : tick_ms;
  return starved || count >= polls_that_count;
}

void Progress::run() {
  prctl(PR_SET_NAME, "weft-progress");
  ask_for_short_slice();
  if (race_detector::is_present()) race_detector::begin_hiding();
  for (std::optional<int> timeout = endless; timeout;) {
    const Reactor::Ready ready = reactor_.wait(*timeout);
    try {
      timeout = ready.count == 0 && stand_by() ? tick_ms_ : step(ready);
    } catch (const std::bad_alloc&) {
      // Whatever was ready is still ready, and lost packets are sent again.
      usleep(tick_ms * 1000);
      timeout = tick_ms;
    }
  }
  if (race_detector::is_present()) race_detector::end_hiding();
}

// True if the program still polls.
bool Progress::stand_by() {
  const auto standing_by = [this] {
    return attention_.load(std::memory_order_relaxed) == Attention::polling;
  };
  const bool was_slow = tick_ms_ != tick_ms;
  if (!standing_by() || !program_polls()) return false;
  if (was_slow != (tick_ms_ != tick_ms)) {
    const Lock held(mutex_);
    if (standing_by()) announce(Attention::polling);
  }
  return true;
}

// Gives the time to wait next, or nothing when the thread is to end.
std::optional<int> Progress::step(const Reactor::Ready& ready) {
  Lock held(mutex_);
  if (stopping_) return std::nullopt;
  const bool was_asleep = attention_.exchange(Attention::serving) == Attention::asleep;
  const bool polled = program_polls();
  // Packets come before timers, so that an answer which is already here is not taken for lost.
  // If only a timer has woken us, taking them says nothing against a program that polls.
  const bool needed = !polled || !ready.only_alarm();
  std::size_t served = needed ? serve() : links_.take_in(batch, link::Taker::program);
  reactor_.dispatch(ready);
  agenda_.run_all();
  if (served == 0 && needed) served = serve();

  if (polled || (served != 0 && linger(held, served))) {
    announce(Attention::polling);
    return stopping_ ? 0 : tick_ms_;
  }
  announce(Attention::asleep);
  if (stopping_ || serve() != 0) return 0;
  // Senders do not fence between their frame and their look at our attention. One more look, a
  // tick after falling asleep, finds a frame whose sender did not ring.
  return was_asleep && ready.count == 0 && served == 0 ? endless : tick_ms;
}

std::size_t Progress::serve() {
  const std::size_t count = links_.take_in(batch, link::Taker::progress_thread);
  if (count != 0) checks_since_served_ = 0;
  return count;
}

// Spins for more packets, since a wake-up costs ten times what a packet does. But where cores are
// short this only delays the thread that would send the next one, so lingering in vain makes it
// rarer. True if the program has taken over.
bool Progress::linger(Lock& held, std::size_t served) {
  if (served == 1 && wakes_without_linger_ > 0) {
    --wakes_without_linger_;
    return false;
  }
  announce(Attention::serving);
  bool fruitful = false;
  const Instant start = reactor_.now();
  const std::uint32_t polls_at_start = polls_.load(std::memory_order_relaxed);
  for (Instant now = start, last_work = start; now - last_work < linger_time;
       now = reactor_.now()) {
    held.unlock();
    relax_cpu();
    if (!held.try_lock()) {
      sched_yield();
      held.lock();
    }
    if (polls_.load(std::memory_order_relaxed) - polls_at_start >= polls_that_count &&
        program_polls())
      return true;
    if (serve() != 0) {
      fruitful = true;
      last_work = now;
    }
    // Timers and sockets get their turn too.
    if (stopping_ || now - start > 1ms) break;
  }
  linger_backoff_ = fruitful ? 0 : std::min(2 * linger_backoff_ + 1, longest_linger_backoff);
  wakes_without_linger_ = linger_backoff_;
  return false;
}

}  // namespace weft::adapter
