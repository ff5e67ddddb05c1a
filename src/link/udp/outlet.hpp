// Decides when packets leave: at the end of the call that made them, or a little later where that
// saves a system call and costs no latency.
#pragma once

#include <memory>

#include "base/fixed_queue.hpp"
#include "link/udp/sender.hpp"

namespace weft::link::udp {

/// While the program polls, two things are held back until its next post or poll:
///
/// - An ACK, if the keeper would send it should the process die.
/// - Requests behind several unacknowledged ones, which then share one batch.
///
/// If the program stops calling, the progress thread's next look sends them.
///
/// An ACK goes before any later request, since programs count on a SEND's completion coming before
/// the answer to it. But a datagram of its own costs as much as the answer does, and in one
/// datagram the shorter packet must be last. Weft's receiver turns such a *pair* round, if it
/// arrives whole. So an ACK goes only in a pair when the peer's last one came whole in a pair. To
/// set that going, now and then it goes both before and behind.
class Outlet : Pinned {
 public:
  explicit Outlet(Host& host);

  /// Opens the socket for a family. It sends from any address, but quickest from `usual_source`.
  Status prepare(const IpAddress& destination, const std::optional<IpAddress>& usual_source = {});
  /// The family must have been prepared.
  transport::Sent send(const Destination& to, const wire::Run& run, const Segments& payload,
                       Task& retry);
  /// False if the ACK must be sent. Otherwise `owed` is set until it has gone.
  bool hold(const Destination& to, const wire::Run& ack, std::atomic<std::uint8_t>& owed);
  void note_pair(const IpAddress& source) { paired_with_ = source; }
  void wait(Task& retry);

  void allow_holding(bool allowed) { may_hold_ = allowed; }
  bool holds_anything() const { return unsent_ || !waiters_.empty(); }
  bool holds_requests() const { return holds_requests_; }
  /// Sends what is held, and gives those who wait a turn. True if any of them had one.
  bool resume();
  void flush();

  /// The family must have been prepared.
  const Descriptor& socket_for(const IpAddress& address) { return sender_for(address)->socket(); }
  int refusal_for(const IpAddress& address) { return sender_for(address)->refusal_for(address); }

 private:
  struct HeldAck {
    Destination to;
    wire::Run run;
    std::atomic<std::uint8_t>* owed;
  };

  [[gnu::noinline]] transport::Sent add_behind_acks(const Destination& to, const wire::Run& run,
                                                    const Segments& payload);
  /// False if the socket is full.
  bool add_acks();

  std::unique_ptr<Sender>& sender_for(const IpAddress& address) {
    return senders_[address.is_v4() ? 0 : 1];
  }

  Host& host_;
  std::array<std::unique_ptr<Sender>, 2> senders_;
  FixedQueue<HeldAck, 16> acks_;
  std::uint32_t acks_added_ = 0;  // these are with a sender
  std::optional<IpAddress> paired_with_;
  std::uint8_t answers_ = 0;  // it wraps
  bool may_hold_ = false;
  bool unsent_ = false;
  bool holds_requests_ = false;
  bool socket_full_ = false;
  bool turn_over_ = false;
  TaskList waiters_;
  Task flush_;
  Timer retry_full_socket_;
};

}  // namespace weft::link::udp
