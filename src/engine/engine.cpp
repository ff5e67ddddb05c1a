#include "engine/engine.hpp"

#include "engine/progress.hpp"

namespace weft::engine {

using link::Attention;
using link::Taker;

Engine::Engine(std::uint32_t index, Mutex& mutex, Commons& commons)
    : EngineCore(index, mutex),
      commons_(commons),
      timers_(commons.control.reactor),
      turns_(commons.windows, agenda, [this] { udp_.summon(); }),
      dispatcher_(commons.device, *this, timers_, *this, turns_),
      short_path_(commons.device, *this),
      host_{.settings = commons.control.settings,
            .instruments = commons.control.instruments,
            .reactor = commons.control.reactor,
            .timers = timers_,
            .counters = counters,
            .agenda = agenda,
            .sink = &dispatcher_,
            .short_path = &short_path_,
            .on_backlog =
                [this] {
                  if (of(leader()).announced() == Attention::asleep) call();
                },
            .call = [this] { call(); }},
      local_(host_, *this, commons.switchboard),
      udp_(host_, *this, commons.port, turns_),
      tcp_(host_, commons.farewells, index) {
  local_.announce(Attention::asleep);
}

void Engine::call() {
  if (!called_.exchange(true) && !Progress::is_caller()) host_.reactor.interrupt();
}

void Engine::catch_up() {
  local_.catch_up();
  udp_.catch_up();
  tcp_.catch_up();
}

void Engine::expect_sleep() {
  armed_at_ = std::uint64_t{polls_ + borrowed_polls_} << 1 | 1;
  if (announced() == Attention::polling) announce(Attention::asleep, Attention::asleep);
}

void Engine::announce(Attention on_this_host, Attention on_the_network) {
  announced_.store(on_this_host, std::memory_order_relaxed);
  for_each([&](Engine& member) {
    member.local_.announce(on_this_host);
    member.udp_.announce(on_the_network);
    member.tcp_.announce(on_the_network);
  });
}

void Engine::observe(Instant now) {
  Duty::Signs signs;
  if (const std::uint64_t armed = armed_at_.exchange(0); armed != 0) signs.armed_at = armed >> 1;
  signs.polls = polls_.load(std::memory_order_relaxed);
  signs.borrowed_polls = borrowed_polls_.load(std::memory_order_relaxed);
  duty_.observe(now, signs, [this, now] {
    const std::uint32_t polls = polls_ + borrowed_polls_;
    return poller_.lacks_a_core(now, std::exchange(polls_at_last_look_, polls) != polls);
  });
  set_unattended(duty_.needs_help());
}

Instant Engine::attend(Instant now) {
  if (Engine& head = of(leader()); &head != this) {
    set_unattended(false);
    if (called_.exchange(false) || now >= timers_.due()) {
      head.note_call();
      return now;
    }
    return Instant::max();
  }
  const bool called = called_.exchange(false);
  const bool wanted = called || now >= timers_.due();
  if (!wanted && now < duty_.next_look()) return duty_.next_look();
  observe(now);
  if (!wanted && is_left_to_program() && duty_.try_to_stand_by(now)) return duty_.next_look();

  // One engine that is held up must not keep the thread from the others.
  constexpr std::chrono::microseconds patience{200};
  Mutex& tried = mutex();
  if (tried.try_lock_for(patience)) {
    const Lock held(tried, std::adopt_lock);
    if (&tried == &mutex()) {
      serve(now, called);
      return called_ ? now : duty_.next_look();
    }
  }
  note_call();
  return now;
}

// Deciding to look costs more than a look does, so a stream on this host is followed without that.
std::size_t Engine::follow_stream(Instant start, Taker taker) {
  constexpr std::chrono::microseconds longest{15};
  constexpr int longest_gap = 64;  // in looks
  const std::uint32_t polls = polls_.load(std::memory_order_relaxed);
  std::size_t packets = 0;
  for (int gap = 0; gap < longest_gap && polls_.load(std::memory_order_relaxed) == polls &&
                    !mutex().is_wanted();) {
    const std::size_t before = packets;
    for_each(
        [&](Engine& member) { packets += member.local_.take_in(Duty::polls_that_count, taker); });
    gap = packets == before ? gap + 1 : 0;
    if (gap == 0 && Clock::now() - start >= longest) break;
  }
  return packets;
}

void Engine::serve(Instant now, bool called) {
  announced_.store(Attention::serving, std::memory_order_relaxed);
  // If only a timer has woken us, taking packets says nothing against a program that polls.
  const Taker taker = duty_.program_polls() && !called ? Taker::program : Taker::progress_thread;
  for_each([](Engine& member) { member.local_.keep_up(); });
  // Packets come before timers, so that an answer which is already here is not taken for lost.
  const std::uint64_t writes_before = traffic().writes_landed;
  Duty::Outcome outcome{.packets = take_in(Duty::polls_that_count, taker)};
  if (duty_.mode() == Duty::Mode::serving && outcome.packets >= packets_of_a_stream)
    outcome.packets += follow_stream(now, taker);
  if (const Anticipation::Traffic after = traffic(); after.writes_landed != writes_before)
    anticipation_.on_missed_write(after);
  for_each([&](Engine& member) {
    member.timers_.run_if_due(now);
    member.agenda.run_all();
    outcome.neglected |= std::exchange(member.host_.neglected, false);
  });
  duty_.conclude(Clock::now(), outcome);
  if (duty_.take_restored_trust() && !outcome.neglected)
    for_each([](Engine& member) { member.local_.declare_attended(); });
  announce(duty_.on_this_host(), duty_.on_the_network());
  // What came before the senders could see that nobody is looking.
  if (announced() == Attention::asleep && take_in(Duty::polls_that_count, taker) != 0) note_call();
}

}  // namespace weft::engine
