// What a polling thread does besides taking in packets.
#include <bit>

#include "engine/engine.hpp"

namespace weft::engine {

void Engine::keep_up() {
  poller_.note_poller();
  mutex().favour_caller();
  set_unattended(false);
  for_each([](Engine& member) { member.local_.keep_up(); });
}

bool Engine::on_vain_polls() {
  // A thread whose peer has a core gets its answer sooner than this.
  constexpr std::uint32_t vain_polls_before_yield = 2 * polls_between_checks;
  help_another();
  if (vain_polls % polls_between_checks != 0) return false;
  for_each([](Engine& member) { member.local_.on_idle(); });
  return vain_polls >= vain_polls_before_yield;
}

// Its packets may be what this thread is waiting for, and waking the progress thread costs more.
void Engine::help_another() {
  const std::uint32_t others =
      commons_.unattended.load(std::memory_order_acquire) & ~(1U << index());
  if (others == 0) return;
  const std::uint32_t later = others & (~1U << last_helped_);
  last_helped_ = std::countr_zero(later != 0 ? later : others);
  Engine& other = *commons_.engines[last_helped_];
  Mutex& mutex = other.mutex();
  if (&other.leader() != &other || !mutex.try_lock()) return;
  const Lock held(mutex, std::adopt_lock);
  if (&other.mutex() != &mutex) return;
  if (count(other.borrowed_polls_, vain_polls_between_helping) % polls_between_checks == 0) {
    other.poller_.note_poller();
    other.for_each([](Engine& member) {
      member.local_.keep_up();
      member.local_.on_idle();
    });
  }
  const std::size_t packets = other.take_in(Duty::polls_that_count, link::Taker::program);
  if (packets >= link::long_look) count(other.borrowed_polls_, polls_between_checks);
  // More is likely to come, so the next empty poll helps again.
  if (packets != 0) vain_polls = vain_polls_between_helping - 1;
}

Anticipation::Traffic Engine::traffic() {
  Anticipation::Traffic sum;
  for_each([&](const Engine& member) {
    for (const auto& each : std::span(member.port_counters).first(commons_.device.ports.size())) {
      sum.bytes_sent += each.bytes_sent;
      sum.writes_landed += each.writes_landed;
    }
  });
  return sum;
}

void Engine::await_answer() {
  bool outstanding = false;
  for_each([&](Engine& member) { outstanding = outstanding || member.has_sends_outstanding(); });
  const Anticipation::Traffic before = traffic();
  if (outstanding || !anticipation_.expects_answer(before)) return;
  const Instant end = Clock::now() + Anticipation::longest_wait;
  while (take_in(1, link::Taker::program) == 0 || traffic().writes_landed == before.writes_landed) {
    if (Clock::now() >= end) break;
  }
  anticipation_.on_waited(traffic());
  if (anticipation_.is_on()) {
    // The progress thread would only get in the way now.
    count(polls_, Duty::polls_that_restore_trust);
  } else {
    expect_sleep();
  }
}

void Engine::set_unattended(bool unattended) {
  const std::uint32_t bit = 1U << index();
  if (((commons_.unattended.load(std::memory_order_relaxed) & bit) != 0) == unattended) return;
  if (unattended) {
    commons_.unattended |= bit;
  } else {
    commons_.unattended &= ~bit;
  }
}

}  // namespace weft::engine
