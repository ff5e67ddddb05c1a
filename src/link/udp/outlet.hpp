// Decides when packets leave: at the end of the call that made them, or a little later where that
// saves a system call and costs no latency.
#pragma once

#include <memory>

#include "base/fixed_queue.hpp"
#include "link/udp/sender.hpp"

namespace weft::link::udp {

/// While the program polls, two things are held back until its next post or poll:
///
/// - An ACK, which then rides as the short last segment behind the reply that usually follows.
/// - Requests behind several unacknowledged ones, which then share one batch.
///
/// If the program stops calling, the progress thread's next look sends them.
class Outlet : Pinned {
 public:
  explicit Outlet(Host& host);

  /// Opens the socket for a family.
  Status prepare(const IpAddress& destination);
  /// The family must have been prepared.
  transport::Sent send(const Destination& to, const wire::Run& run, const Segments& payload,
                       Task& retry);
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
  };

  std::unique_ptr<Sender>& sender_for(const IpAddress& address) {
    return senders_[address.is_v4() ? 0 : 1];
  }

  Host& host_;
  std::array<std::unique_ptr<Sender>, 2> senders_;
  FixedQueue<HeldAck, 16> acks_;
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
