#include "engine/progress.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <thread>

#include "base/own_thread.hpp"
#include "base/race_detector.hpp"

namespace weft::engine {
namespace {

using namespace std::chrono_literals;

constinit thread_local bool is_progress_thread = false;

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

/// An adapter needs none of the program's processors. So the thread must not wait behind its
/// creator, on one core or at a real-time priority. The kernel keeps it within the cpuset.
void set_free(pthread_t thread) {
  cpu_set_t everywhere;
  std::memset(&everywhere, 0xFF, sizeof everywhere);
  pthread_setaffinity_np(thread, sizeof everywhere, &everywhere);
  const int policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;
  constexpr sched_param ordinary{};
  if (policy == SCHED_FIFO || policy == SCHED_RR)
    pthread_setschedparam(thread, SCHED_OTHER, &ordinary);
}

}  // namespace

Progress::Progress(Commons& commons, std::function<void()> finish)
    : commons_(commons), reactor_(commons.control.reactor), finish_(std::move(finish)) {}

Status Progress::start() {
  WEFT_TRY(thread, own_thread::start<&Progress::run>(*this));
  thread_ = thread;
  set_free(thread);
  return {};
}

void Progress::stop(Lock& held) {
  stopping_ = true;
  reactor_.interrupt();
  held.unlock();
  pthread_join(thread_, nullptr);
  held.lock();
}

bool Progress::is_caller() { return is_progress_thread; }

void Progress::run() {
  is_progress_thread = true;
  prctl(PR_SET_NAME, "weft-progress");
  if (race_detector::is_present()) race_detector::begin_hiding();
  // Its policy is settled once the creator lets go of the lock.
  { const Lock settled(commons_.device.locks.control); }
  ask_for_short_slice();
  for (Instant next = Instant::max(); !stopping_;) {
    try {
      next = step(reactor_.wait(next));
    } catch (const std::bad_alloc&) {
      // Whatever was ready is still ready, and lost packets are sent again.
      std::this_thread::sleep_for(Duty::tick);
      for_each_engine([](Engine& engine) { engine.note_call(); });
      next = Instant::min();
    }
  }
  if (race_detector::is_present()) race_detector::end_hiding();
}

template <class Visitor>
void Progress::for_each_engine(Visitor visit) {
  commons_.device.engines.for_each([&](verbs::EngineCore& core) { visit(Engine::of(core)); });
}

Instant Progress::step(const Reactor::Ready& ready) {
  if ((ready.callers >> udp_caller & 1) != 0) commons_.port.on_readable();
  // A doorbell says whom it is for only under the control lock, but a look at an engine that nobody
  // polls costs less than reading it does.
  for_each_engine([&](Engine& engine) {
    const bool rung = ready.count != 0 && !Engine::of(engine.leader()).is_left_to_program();
    if (rung || (ready.callers >> engine.index() & 1) != 0) engine.note_call();
  });
  Instant now = Clock::now();
  const Instant until = now + 20us;
  Instant next = attend_to_engines(now);
  // Under a stream of small packets, asking the kernel after each look would cost more than the
  // look.
  while (ready.count == 0 && next < until && (now = Clock::now()) >= next && now < until)
    next = attend_to_engines(now);
  if (ready.count != 0 || reactor_.has_errands() || Clock::now() >= reactor_.timers().due()) {
    const bool attended = attend_to_control(ready);
    if (!attended && ready.count != 0) for_each_engine([](Engine& engine) { engine.note_call(); });
    next = attend_to_engines(Clock::now());
    if (!attended) next = Instant::min();
  }
  Instant alarm = reactor_.has_errands() ? Instant::min() : reactor_.timers().due();
  for_each_engine([&](Engine& engine) {
    alarm = std::min(alarm, engine.next_timer());
    if (engine.is_called()) next = Instant::min();
  });
  if (alarm <= Clock::now()) return alarm;
  reactor_.wake_by(alarm);
  return next;
}

Instant Progress::attend_to_engines(Instant now) {
  Instant next = Instant::max();
  for_each_engine([&](Engine& engine) { next = std::min(next, engine.attend(now)); });
  return next;
}

// The control path may be slow, and no engine must wait for it.
bool Progress::attend_to_control(const Reactor::Ready& ready) {
  Mutex& mutex = commons_.device.locks.control;
  if (!mutex.try_lock_for(200us)) return false;
  const Lock held(mutex, std::adopt_lock);
  if (stopping_) return true;
  reactor_.run_errands();
  reactor_.dispatch(ready);
  reactor_.timers().run_if_due(Clock::now());
  finish_();
  return true;
}

}  // namespace weft::engine
