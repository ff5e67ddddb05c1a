// Endless checked traffic over one rdma_cm connection, in both directions.
#pragma once

#include <atomic>

#include "harness/cm.hpp"
#include "rounds.hpp"

namespace suite {

/// How one direction is doing, in memory that all processes share.
struct Tally {
  std::atomic<unsigned> laps;       ///< that the requester has completed
  std::atomic<unsigned> delivered;  ///< messages that the receiver has checked and replaced
  std::atomic<int> error;           ///< the status of the first request that failed
};

/// A lap is a WRITE, a READ of the same bytes, an atomic and a SEND. While the peer has no receive
/// it is the READ alone, so that something is always under way.
class Traffic : public CmNode {
 public:
  Traffic(Tally& outward, Tally& inward) : outward_(outward), inward_(inward) {}

  void dial(const Endpoint& server, std::uint8_t ack_timeout);
  void answer();
  /// Waits for the connection. Gives the window that the peer is to use.
  Buffer finish();
  void aim_at(const Buffer& window) { remote_ = window; }

  /// Checks what has completed and posts more, without waiting.
  void advance();
  /// Polls until every request and the receive have completed, after an error.
  void expect_flush();
  /// Deregisters the window and blanks it.
  void withdraw();
  bool is_window_blank() const { return window_.is_blank(); }

 private:
  static constexpr std::size_t largest = 192 * kib;
  static std::size_t size_of(unsigned message) { return Dice(message).size_up_to(largest); }

  void prepare();
  void start_lap();
  void check_send(const ibv_wc& completion);
  void check_receive(const ibv_wc& completion);

  Tally& outward_;
  Tally& inward_;
  Buffer source_, echo_, inbox_, window_, remote_;  // a word follows the bytes of echo and window
  unsigned sent_ = 0;
  std::size_t size_ = 0;  // of the last message sent
  std::uint64_t posted_ = 0;
  std::uint64_t completed_ = 0;
  bool receive_flushed_ = false;
};

}  // namespace suite
