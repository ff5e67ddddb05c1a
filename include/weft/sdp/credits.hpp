// Sequence numbers and credits. A credit is a receive that the peer is known to have posted.
#pragma once

#include <cstdint>

#include "weft/sdp/wire.hpp"

namespace weft::sdp {

/// The credits that a message needs, though it uses only one. So data can never shut out control
/// messages, and neither can shut out the update that brings more.
///
/// The protocol lets data go with 3. Weft keeps one more in hand, because it announces no single
/// receive: if it did, two full sides would answer each other's updates for ever.
enum class Need : std::int32_t { update = 1, control = 2, data = 4 };

/// Each direction has a limit: the last sequence number for which there is a receive.
class Credits {
 public:
  explicit Credits(std::uint16_t own_buffers)
      : own_buffers_(own_buffers), own_limit_(own_buffers), announced_limit_(own_buffers) {}

  void on_greeting(std::uint16_t peer_buffers) { peer_limit_ = peer_buffers; }

  bool allow(Need need) const { return covers(peer_limit_ - sent_, need); }
  /// Uses a credit, and gives the header's fields.
  Flow on_send() {
    announced_limit_ = own_limit_;
    return {static_cast<std::uint16_t>(own_limit_ - received_), ++sent_, received_};
  }

  Status on_receive(const Flow& flow) {
    if (flow.sequence != received_ + 1) return violation("a message is out of sequence");
    if (received_ == announced_limit_) return violation("the peer sent without credit");
    if (flow.acknowledged - acknowledged_ > sent_ - acknowledged_) {
      return violation("the peer acknowledged a message that was not sent");
    }
    ++received_;
    acknowledged_ = flow.acknowledged;
    peer_limit_ = flow.acknowledged + flow.buffers;
    return {};
  }
  void on_repost() { ++own_limit_; }

  /// Whether the peer should hear of new receives even if there is nothing else to send.
  bool update_is_due() const {
    const std::uint32_t gain = own_limit_ - announced_limit_;
    return gain >= 2 &&
           (gain >= own_buffers_ / 2U || !covers(announced_limit_ - received_, Need::data));
  }

  std::uint32_t last_sent() const { return sent_; }
  /// For a message that was sent lately.
  bool is_acknowledged(std::uint32_t sequence) const {
    return static_cast<std::int32_t>(acknowledged_ - sequence) >= 0;
  }

 private:
  static bool covers(std::uint32_t credits, Need need) {
    return static_cast<std::int32_t>(credits) >= static_cast<std::int32_t>(need);
  }

  std::uint16_t own_buffers_;
  std::uint32_t sent_ = 0;
  std::uint32_t acknowledged_ = 0;
  std::uint32_t peer_limit_ = 0;
  std::uint32_t received_ = 0;
  std::uint32_t own_limit_;
  std::uint32_t announced_limit_;
};

}  // namespace weft::sdp
