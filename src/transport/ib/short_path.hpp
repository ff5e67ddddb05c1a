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
    wire::Qpn served{};
    /// The last one found ready. Clear it whenever anything but take_request() has run.
    Connection* ready = nullptr;
  };

  ShortPath(verbs::Device& device, verbs::EngineCore& engine) : device_(device), engine_(engine) {}

  /// Sends the next request of a queue pair in RTS.
  static Outcome send_next(Connection& connection);
  /// The same, for a caller that has that request at hand.
  static Outcome send(Connection& connection, verbs::SendRequest& request);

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

  // Each needs what the one before it has loaded.
  void prefetch_queue_pair(wire::Qpn number) const;
  void prefetch_connection(wire::Qpn number) const;

 private:
  static Outcome send_data(Connection& connection, Lane& lane, verbs::SendRequest& request);
  static Outcome send_read(Connection& connection, Lane& lane, verbs::SendRequest& request);
  static void note_sent(Connection& connection, verbs::SendRequest& request, std::uint32_t packets);
  static void skip_unsignaled(Requester& requester, wire::Psn end, std::uint32_t count);
  static void go_on(Connection& connection);

  Connection* connection_for(wire::Qpn number) const;
  Connection* ready_to_respond(wire::Qpn number, const Lane* back) const;
  void acknowledge(wire::Qpn sender, wire::Psn end, std::uint32_t count);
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
