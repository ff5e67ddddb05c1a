#include "engine/duty.hpp"

#include <algorithm>

namespace weft::engine {

using link::Attention;

void Duty::observe(Instant now, const Signs& signs, const std::function<bool()>& lacks_a_core) {
  all_polls_ = signs.polls + signs.borrowed_polls;
  const std::uint32_t since = signs.armed_at.value_or(counted_.polls + counted_.borrowed_polls);
  const bool enough = all_polls_ - since >= polls_that_count;
  // Too little time has passed to say that the polls are too few.
  const bool early = mode_ == Mode::serving || (mode_ == Mode::standing_by && now < next_look_);
  if (!enough && early && !signs.armed_at) return;

  needs_help_ = signs.polls - counted_.polls < polls_that_count;
  counted_ = signs;
  waits_for_events_ = !enough && (signs.armed_at || waits_for_events_);
  const bool starved =
      !signs.armed_at && !waits_for_events_ && (!enough || tick_ != tick) && lacks_a_core();
  tick_ = starved ? std::min(2 * tick_, longest_tick) : tick;
  program_polls_ = enough || starved;
  if (starved) needs_help_ = false;
  if (program_polls_) next_look_ = now + tick_;
  if (neglected_at_ && all_polls_ - *neglected_at_ >= polls_that_restore_trust) {
    neglected_at_.reset();
    trust_restored_ = true;
  }
}

bool Duty::try_to_stand_by(Instant now) {
  if (mode_ != Mode::standing_by || !program_polls_ || trust_restored_ ||
      on_the_network() != announced_on_the_network_) {
    return false;
  }
  next_look_ = now + tick_;
  return true;
}

void Duty::conclude(Instant now, Outcome outcome) {
  if (outcome.neglected) neglected_at_ = all_polls_;
  if (outcome.packets != 0) last_packet_ = now;
  if (program_polls_) {
    mode_ = Mode::standing_by;
  } else if (mode_ == Mode::serving) {
    fruitful_ |= outcome.packets != 0;
    if (now - last_packet_ >= linger) {
      abstinence_ = fruitful_ ? 0 : std::min(2 * abstinence_ + 1, longest_abstinence);
      lone_messages_to_skip_ = abstinence_;
      enter(Mode::drowsy, now);
    }
  } else if (is_worth_lingering(outcome.packets)) {
    fruitful_ = false;
    enter(Mode::serving, now);
  } else {
    const bool was_last_look = mode_ == Mode::drowsy && now >= next_look_ && outcome.packets == 0;
    enter(was_last_look ? Mode::asleep : Mode::drowsy, now);
  }
  announced_on_the_network_ = on_the_network();
}

bool Duty::is_worth_lingering(std::size_t packets) {
  if (packets == 0 || packets > largest_lone_message || lone_messages_to_skip_ == 0)
    return packets != 0;
  --lone_messages_to_skip_;
  return false;
}

void Duty::enter(Mode mode, Instant now) {
  mode_ = mode;
  next_look_ = mode == Mode::serving ? now : mode == Mode::drowsy ? now + tick : Instant::max();
}

Attention Duty::on_this_host() const {
  if (mode_ == Mode::standing_by) return Attention::polling;
  return mode_ == Mode::serving ? Attention::serving : Attention::asleep;
}

Attention Duty::on_the_network() const {
  const bool unreliable = mode_ == Mode::standing_by && (tick_ != tick || neglected_at_);
  return unreliable ? Attention::asleep : on_this_host();
}

}  // namespace weft::engine
