// The sending half of a connection: it numbers requests, sends them, and sends them again from
// the first unacknowledged PSN when the responder or the timer says so.
#pragma once

#include <optional>

#include "base/fixed_queue.hpp"
#include "base/timers.hpp"
#include "transport/ib/congestion.hpp"
#include "transport/ib/peer.hpp"
#include "transport/seam.hpp"
#include "verbs/newer_names.hpp"

namespace weft::transport::ib {

inline constexpr std::uint8_t endless_rnr_retries = 7;

class Requester final : Pinned, Congestion::Sender {
 public:
  Requester(verbs::QueuePair& qp, const Peer& peer, Timers& timers);

  /// Takes a share in the window of the path's destination, if the path needs one.
  void follow_path(Turns& turns, Timers& timers);
  void start_at(wire::Psn psn);
  /// Forgets the requests that a flush has taken away.
  void restart() { start_at(sent_); }
  void stop();
  wire::Psn next_psn() const { return sent_; }
  bool has_unsent() const { return next_ != queue_.end(); }
  /// Whether the next request is a READ for which an earlier one has to end first.
  bool waits_for_answers() const {
    return questions_.size() >= read_depth() && queue_[next_].opcode == IBV_WR_RDMA_READ &&
           !congestion_;
  }
  bool busy() const { return numbered_ != queue_.oldest() || leased_bytes_ != 0; }

  verbs::Wait wait() const;
  /// Whether more requests will end without a timer's help.
  bool may_finish();
  [[gnu::noinline]] void transmit() override;
  [[gnu::flatten, gnu::noinline]] void on_response(const wire::Run& run, Payload payload);

 private:
  friend class ShortPath;
  enum class Step { more, wait };

  // With the largest message on top, the PSNs in flight stay within half of the number space.
  static constexpr std::int32_t most_packets_before_a_request = 1 << 21;

  // Sending, in requester_send.cpp.
  void send_what_may_go();
  std::optional<Step> begin(verbs::SendRequest& request);
  std::optional<Step> try_lease(const verbs::SendRequest& request);
  LeasedAccess leased_access(const verbs::SendRequest& request, std::uint32_t done) const;
  Step send_data(const verbs::SendRequest& request);
  Step send_question(const verbs::SendRequest& request);
  void advance(const verbs::SendRequest& request, std::uint32_t packets);
  Step fail_in_turn(ibv_wc_status status, std::string_view cause);
  wire::Run run_for(const verbs::SendRequest& request) const;

  // Responses and recovery, in requester.cpp.
  void on_ack(wire::Psn end);
  bool acknowledge_before(wire::Psn end);
  [[gnu::noinline]] void on_nak(const wire::Run& run);
  [[gnu::noinline]] void on_answer(wire::Run run, Payload payload);
  void note_progress(wire::Psn before);
  Duration rnr_pause(Duration least);
  [[gnu::noinline]] void on_loss(const char* cause);
  void on_timer();
  [[gnu::noinline]] void start_ack_timer();
  [[gnu::noinline]] void rewind() override;
  bool is_held_up() const override { return retry_.linked(); }
  std::string cause_of_silence() const;
  std::string explain_silence() const;
  void fail(ibv_wc_status status, std::string_view cause) { qp_.fail_send(status, cause); }

  /// Whether the request is completed by a response of its own, never by an ACK.
  static bool needs_answer(const verbs::SendRequest& request) {
    return verbs::fetches(request.opcode) || request.opcode == verbs::wr_atomic_write;
  }
  /// Adapters take a depth of 0 as 1.
  std::uint32_t read_depth() const {
    return std::max<std::uint32_t>(qp_.attributes().max_rd_atomic, 1);
  }
  std::uint32_t in_flight() const { return sending_ - unacknowledged_; }
  std::uint32_t requests_behind() const { return queue_.end() - next_ - 1; }
  std::uint32_t offset_of(wire::Psn psn, const verbs::SendRequest& request) const {
    return (psn - request.first_psn) * peer_.mtu;
  }

  verbs::QueuePair& qp_;
  verbs::SendQueue& queue_;
  const Peer& peer_;
  Seam seam_;  // of a READ's responses

  // In queue order: queue_.oldest(), next_, numbered_, queue_.end().
  std::uint32_t next_ = 0;      // the request that sending_ lies in
  std::uint32_t numbered_ = 0;  // the first request without PSNs
  // In PSN order:
  wire::Psn unacknowledged_{};
  wire::Psn sending_{};
  wire::Psn sent_{};  // just past the highest ever sent
  wire::Psn unassigned_{};

  /// Where each outstanding READ or atomic request ends.
  FixedQueue<wire::Psn, verbs::limits::read_depth> questions_;
  std::uint32_t burst_ = 0;
  std::uint32_t leased_bytes_ = 0;  // done of the oldest request, while it goes by lease
  bool answered_once_ = false;      // leases wait for this, so that they cannot hide a wrong PSN
  bool progressed_ = false;         // since the timer started
  bool recovering_ = false;         // a loss has been acted on, and its echoes are to be ignored
  bool waiting_for_receiver_ = false;
  bool peer_is_held_up_ = false;  // it has said so since the last timeout
  std::uint8_t retries_ = 0;
  std::uint64_t rnr_streak_ = 0;  // NAKs for want of a receive, since the last progress
  Duration rnr_waited_{};
  std::optional<Mark> mark_;
  std::optional<std::pair<wire::Psn, Mark>> settling_;  // a mark, and what had been sent by then
  std::optional<wire::Psn> peer_expects_;               // from a response that fits nothing we sent

  // It is not stopped by ACKs, so that no post reads the clock. A timeout therefore comes after
  // one to two periods, and the specification allows up to four.
  Timer timer_;
  Task retry_;
  std::unique_ptr<Congestion> congestion_;  // only on a reliable connection over a lossy path
};

}  // namespace weft::transport::ib
