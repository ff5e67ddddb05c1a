#include "abi/lingering.hpp"

#include <fcntl.h>

#include "abi/verbs_handles.hpp"

namespace weft::abi {
namespace {

using verbs::CompletionChannel;
using verbs::CompletionQueue;

// Enough for a peer that sleeps to wake and answer.
constexpr std::chrono::microseconds longest_linger{100};

/// Another thread may end the channel or the session at any time, so it is looked up for each step.
/// `step` runs under the lock of the events, if it is still there.
template <class Step>
void with_channel(const ibv_comp_channel* face, Step step) {
  const Lock held(library.locks.events);
  if (library.unwatched.load(std::memory_order_relaxed) == nullptr) return;
  if (ChannelHandle* const handle = library.session->handles.find<ChannelHandle>(face))
    step(handle->object());
}

/// Null if there is nothing to wait for.
CompletionQueue* awaited_on(CompletionChannel& channel) {
  return channel.events().empty() ? channel.last_armed.load(std::memory_order_acquire) : nullptr;
}

/// False once there is nothing to wait for. An engine's lock outlasts the session, and keeps its
/// CQs alive.
bool take_in_for(const ibv_comp_channel* face, Mutex& mutex) {
  const Lock held(mutex, std::try_to_lock);
  verbs::EngineCore* engine = nullptr;
  with_channel(face, [&](CompletionChannel& channel) {
    if (CompletionQueue* const cq = awaited_on(channel)) engine = &cq->member().engine();
    if (engine != nullptr && &engine->mutex() != &mutex) engine = nullptr;
  });
  if (engine != nullptr && held) engine::Engine::of(engine->leader()).take_in_for_sleeper();
  return engine != nullptr;
}

}  // namespace

void linger_for_event(const ibv_comp_channel* face) noexcept try {
  if (library.unwatched.load(std::memory_order_relaxed) == nullptr) return;
  Mutex* mutex = nullptr;
  int descriptor = -1;
  with_channel(face, [&](CompletionChannel& channel) {
    CompletionQueue* const cq = awaited_on(channel);
    if (cq == nullptr || !channel.lingering.may_try()) return;
    mutex = &cq->member().engine().mutex();
    descriptor = channel.events().descriptor();
  });
  if (mutex == nullptr || (fcntl(descriptor, F_GETFL) & O_NONBLOCK) != 0) return;

  // Programs do cancel threads that wait for events. That takes effect in the read that follows.
  const NoCancel guard;
  const Instant end = Clock::now() + longest_linger;
  bool in_vain = false;
  while (!in_vain && take_in_for(face, *mutex)) {
    in_vain = Clock::now() >= end;
    // Leaves both locks free for most of the time.
    for (int pause = 0; pause < 4; ++pause) relax_cpu();
  }
  with_channel(face, [&](CompletionChannel& channel) {
    in_vain ? channel.lingering.on_failure() : channel.lingering.on_success();
  });
} catch (const std::exception&) {
  // The progress thread tries again.
}

}  // namespace weft::abi
