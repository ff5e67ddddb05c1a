// Most traffic on one host is an RC SEND, WRITE or READ that fits one frame and comes in its turn.
// The short path does those in a straight line, between a queue and a ring.
//
// It makes every check that the general code makes. At the first thing that is unusual it gives
// way, having changed nothing, and the general code decides. So it never reports an error.
#pragma once

#include "transport/ib/short_frame.hpp"
#include "verbs/queue_pair.hpp"

namespace weft::transport::ib {

class Connection;
class Requester;
class Responder;

/// The longest payload that takes the short path.
inline constexpr std::uint32_t largest_short_payload = 16 * 1024;

/// One engine's.
class ShortPath {
 public:
  enum class Outcome : std::uint8_t { sent, must_wait, gave_way };

  /// The frames that one look takes from one channel.
  struct Batch {
    /// The channel the other way, if there is one.
    Lane* back;
    /// Requests that have been executed, and for which the release of their frames is the ACK.
    std::uint32_t receipts = 0;
    /// Whether anything has been written to `back`, or is to be learnt from the release.
    bool has_news = false;
    std::uint32_t leased_key = 0;
  };

  ShortPath(verbs::Device& device, verbs::EngineCore& engine) : device_(device), engine_(engine) {}

  /// Sends all that a queue pair in RTS can, whichever way it takes.
  static void transmit(Requester& requester);
  /// Sends its next request.
  static Outcome send_next(Requester& requester);

  /// Whether the sender of a request takes its release for an ACK, unless it is declined.
  static bool awaits_receipt(std::span<const std::byte> frame) {
    constexpr std::size_t place = offsetof(wire::Run, syndrome);
    return frame.size() > place && frame[place] == std::byte{wants_receipt.value};
  }

  // These read each byte of a frame at most once.
  bool take_request(std::span<const std::byte> frame, Batch& batch);
  bool take_response(std::span<const std::byte> frame, const Lane* back);
  /// Call it only when every response that was sent before them has been taken.
  void take_receipts(Lane& lane);

 private:
  static Outcome send_data(Requester& requester, Lane& lane, verbs::SendRequest& request);
  static Outcome send_read(Requester& requester, Lane& lane, verbs::SendRequest& request);
  static void note_sent(Requester& requester, verbs::SendRequest& request, std::uint32_t packets);
  static void go_on(Connection& connection);

  Connection* connection_for(wire::Qpn number) const;
  bool take_send(Responder& responder, const ShortHead& head, std::span<const std::byte> frame,
                 Batch& batch);
  bool take_write(Responder& responder, const ShortHead& head, std::span<const std::byte> frame,
                  Batch& batch);
  bool take_read(Responder& responder, const ShortHead& head, std::span<const std::byte> frame,
                 Batch& batch);
  void note_executed(Responder& responder, std::uint32_t packets, Batch& batch);
  void note_placed(Responder& responder, std::uint32_t length, Batch& batch);
  const verbs::Grant* grant_for(const Responder& responder, const wire::Reth& target,
                                std::uint32_t right) const;
  /// Once is enough for a run of accesses with one key.
  static void offer_lease(Responder& responder, const verbs::Grant& grant, Batch& batch);

  verbs::Device& device_;
  verbs::EngineCore& engine_;
};

}  // namespace weft::transport::ib
