// What a requester adds on a path that loses packets: a window, and a quick resend.
#pragma once

#include <optional>

#include "base/timers.hpp"
#include "wire/numbers.hpp"

namespace weft::transport::ib {

/// The window grows and shrinks as TCP's does. The probe timer resends after a few round trips of
/// silence, long before the queue pair's timeout. Probes do not count as retries, so failure still
/// comes when the timeout and the retry count say.
class Congestion : Pinned {
 public:
  /// `on_silence` resends, and is false if nothing was waiting for an answer.
  Congestion(std::uint32_t mtu, Timers& timers, std::function<bool()> on_silence);

  /// How many of `wanted` packets may go as the next run; 0 means wait for an acknowledgement.
  std::uint32_t admit_run(std::uint32_t in_flight, std::uint32_t wanted);
  /// Whether to ask for `packets` of responses now.
  bool admit_read(std::uint32_t in_flight, std::uint32_t packets);
  /// A responder sends a READ's packets all at once, so a large one is asked for in pieces.
  /// Their size never changes, because a repeated request must end where the first one did.
  std::uint32_t read_piece() const { return read_piece_; }

  void on_sent(wire::Psn end, bool first_time);
  [[gnu::noinline]] void on_progress(wire::Psn unacknowledged, std::uint32_t packets);
  void on_loss();
  /// Five probes in a row, over at least 60 ms, have gone unanswered.
  bool peer_is_silent() const { return backoff_ >= 5; }
  /// The requester goes back, so an acknowledgement no longer tells which attempt it answers.
  void on_rewind() { sample_.reset(); }
  void stop() { probe_.cancel(); }

 private:
  struct Sample {
    wire::Psn end;
    Instant sent;
  };

  void start_probe();
  void on_probe();

  Timers& timers_;
  std::function<bool()> on_silence_;
  // In packets:
  std::uint32_t longest_run_;
  std::uint32_t read_piece_;
  std::uint32_t largest_window_;
  std::uint32_t window_;
  std::uint32_t threshold_;
  std::uint32_t growth_ = 0;
  bool limited_ = false;  // only a window that holds the sender back has proved its size

  std::optional<Sample> sample_;
  Duration round_trip_{};
  int backoff_ = 0;
  bool progressed_ = false;
  Timer probe_;
};

}  // namespace weft::transport::ib
