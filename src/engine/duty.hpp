// Who takes in an engine's packets: the program while it polls, and otherwise the progress thread.
// This is the one place that decides it. It does no I/O and reads no clock.
#pragma once

#include <functional>

#include "base/timers.hpp"
#include "link/host.hpp"

namespace weft::engine {

/// The progress thread's view of one engine.
class Duty {
 public:
  enum class Mode {
    standing_by,  // the program polls, so the thread only counts its polls, without the lock
    serving,      // the thread spins, since more is likely to come
    drowsy,       // senders ring, but one may have missed that, so there is one more look
    asleep,
  };

  /// What the program has done. The counts only ever grow, and wrap.
  struct Signs {
    std::uint32_t polls = 0;
    /// Those that pollers of other engines have made on its behalf.
    std::uint32_t borrowed_polls = 0;
    /// The sum of both when it last armed a CQ, if it has since the last look.
    std::optional<std::uint32_t> armed_at;
  };

  /// How a look under the lock went.
  struct Outcome {
    std::size_t packets = 0;
    /// Among them was work that a program has no reason to poll for.
    bool neglected = false;
  };

  /// How late a program that stops polling is noticed. It is the finest step of epoll's timeout.
  static constexpr Duration tick = std::chrono::milliseconds{1};
  /// For a poller that lacks a core. A look takes one from the others, where they are short
  /// already.
  static constexpr Duration longest_tick = 32 * tick;
  /// Fewer than this in a tick are those that go with waiting for events.
  static constexpr std::uint32_t polls_that_count = 16;
  /// After neglect, senders ring for one-sided work until the program has polled this often. That
  /// takes some ten wake-ups' time, so trying again costs little.
  static constexpr std::uint32_t polls_that_restore_trust = 4096;
  /// The thread spins this long for another packet, which is about what a wake-up costs.
  static constexpr Duration linger = std::chrono::microseconds{40};
  /// Where cores are short, spinning delays the very thread that would send. So after spinning in
  /// vain, up to this many lone messages get none.
  static constexpr std::uint32_t longest_abstinence = 64;
  /// In packets: an answer often comes with the ACK for its question.
  static constexpr std::size_t largest_lone_message = 2;

  Mode mode() const { return mode_; }
  /// When to look without being called.
  Instant next_look() const { return next_look_; }

  /// Begins a look. `lacks_a_core` is slow, and is asked only if a poller's polls are too few.
  void observe(Instant now, const Signs& signs, const std::function<bool()>& lacks_a_core);
  bool program_polls() const { return program_polls_; }
  /// Whether its own threads do not, so that other pollers should help.
  bool needs_help() const { return needs_help_; }
  /// Ends the look if the program polls and nothing is to be announced. Otherwise take the lock.
  bool try_to_stand_by(Instant now);
  /// Ends a look under the lock.
  void conclude(Instant now, Outcome outcome);

  // What to announce after that.
  link::Attention on_this_host() const;
  /// A peer on this host can ring, and waits for a slow poller without error. Another host cannot.
  link::Attention on_the_network() const;
  /// True once, when the program can be relied on again.
  bool take_restored_trust() { return std::exchange(trust_restored_, false); }

 private:
  void enter(Mode mode, Instant now);
  bool is_worth_lingering(std::size_t packets);

  Mode mode_ = Mode::asleep;
  Instant next_look_ = Instant::max();
  Duration tick_ = tick;
  bool program_polls_ = false;
  bool needs_help_ = true;
  /// It has armed a CQ, and has not polled in earnest since.
  bool waits_for_events_ = false;
  Signs counted_;
  std::uint32_t all_polls_ = 0;
  std::optional<std::uint32_t> neglected_at_;
  bool trust_restored_ = false;
  link::Attention announced_on_the_network_ = link::Attention::asleep;

  Instant last_packet_;
  bool fruitful_ = false;
  std::uint32_t abstinence_ = 0;
  std::uint32_t lone_messages_to_skip_ = 0;
};

}  // namespace weft::engine
