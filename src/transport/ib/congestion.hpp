// What a requester adds on a path that loses packets: a share in the window, and a quick resend.
#pragma once

#include <optional>

#include "base/fixed_queue.hpp"
#include "transport/shared_window.hpp"
#include "verbs/limits.hpp"
#include "wire/numbers.hpp"

namespace weft::transport::ib {

/// Requests, and the responses that READs ask for, go when the destination's window gives a turn.
///
/// After a few round trips of silence, long before the queue pair's timeout, what is in flight is
/// presumed lost. It then takes up no more of the window, and one packet at a time probes the peer,
/// at growing intervals. Probes are no retries, so failure still comes when the timeout and the
/// retry count say.
class Congestion : Pinned {
 public:
  class Sender {
   public:
    virtual void transmit() = 0;
    /// Goes back to the first unacknowledged packet.
    virtual void rewind() = 0;
    /// Whether the link has told it to wait.
    virtual bool is_held_up() const = 0;

   protected:
    ~Sender() = default;
  };

  /// Needs the control lock.
  Congestion(Sender& sender, Turns& turns, const IpAddress& destination, std::uint32_t mtu,
             Timers& timers);
  ~Congestion() { stop(); }
  const IpAddress& destination() const { return destination_; }

  // Both give 0 to mean that the sender must wait. `behind` counts the requests after this one.
  /// How many of `wanted` packets may go now. The last of them must ask for an ACK.
  std::uint32_t admit(std::uint32_t wanted, std::uint32_t behind);
  /// How many of `wanted` responses, from `start` on, to ask for now. A responder sends them all at
  /// once, so a large READ is asked for in pieces. A repeated one ends where it first did.
  std::uint32_t admit_question(wire::Psn start, std::uint32_t wanted, std::uint32_t behind);
  /// `whole`: the link took all that was admitted.
  void on_sent(wire::Psn end, std::uint32_t packets, bool whole);
  void on_asked(wire::Psn end, std::uint32_t packets);
  /// The sender has no more to send for now.
  void end_turn();

  /// `overtaken`: the answer covers more than has been sent since the last rewind.
  [[gnu::noinline]] void on_progress(wire::Psn unacknowledged, std::uint32_t packets,
                                     bool overtaken);
  void on_loss();
  void on_receiver_not_ready();
  void on_rewind();
  void stop();

  bool peer_is_silent() const;
  bool is_queued() const { return queued_; }
  /// How long it has stood in the queue with nothing in flight, since the last call.
  Duration take_time_queued();
  /// How long to wait for an answer before that costs a retry.
  Duration honour(Duration timeout) const;
  /// A deadline that many connections are likely to share, so that one wake-up serves them all.
  Instant deadline_in(Duration delay) const;

 private:
  /// What the timer is for.
  enum class Watch {
    nothing,
    answer,  // to what is in flight
    rest,    // before the next probe
    host,    // which may fall silent while we stand in its queue
  };
  struct Sample {
    wire::Psn end;
    Instant sent;
  };

  bool has_turn(std::uint32_t least, std::uint32_t wanted, std::uint32_t behind);
  [[gnu::noinline]] bool ask_for_turn(std::uint32_t least, std::uint32_t wanted,
                                      std::uint32_t behind);
  void on_turn();
  void leave_queue();
  std::uint32_t held() const { return (watch_ == Watch::rest ? 0 : in_flight_) + credit_; }
  [[gnu::noinline]] void watch(Watch what, Duration delay);
  void watch_queue();
  void on_timer();
  void on_silence();

  Sender& sender_;
  Timers& timers_;
  IpAddress destination_;
  std::shared_ptr<SharedWindow> window_;
  Share share_;

  // In packets:
  std::uint32_t in_flight_ = 0;
  std::uint32_t credit_ = 0;  // what is left of the turn
  bool pledged_ = false;      // the credit is for the next run, even if that wants more
  bool queued_ = false;
  std::optional<Instant> stalled_since_;
  Duration stalled_{};

  /// Where each question that lacks its answer ends, whether or not it has been asked again.
  FixedQueue<wire::Psn, verbs::limits::read_depth> pieces_;
  std::optional<wire::Psn> highest_;  // just past all that is unacknowledged
  std::optional<Sample> sample_;
  bool sample_is_ambiguous_ = false;

  int probes_ = 0;  // since the last answer
  bool progressed_ = false;
  Watch watch_ = Watch::nothing;
  Timer timer_;
};

}  // namespace weft::transport::ib
