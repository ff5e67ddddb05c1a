// The sending end of a channel.
#pragma once

#include <memory>

#include "link/local/channel.hpp"
#include "link/local/grantor.hpp"

namespace weft::link::local {

class Outbox : Pinned {
 public:
  /// Frames can be written at once; the receiver finds them when it has accepted.
  /// ECONNREFUSED if nobody has the slot. `on_closed` may destroy the outbox.
  static Result<std::unique_ptr<Outbox>> connect(Host& host, std::string_view slot_name,
                                                 wire::Slot own_slot,
                                                 std::function<void()> on_closed);
  Outbox(Host& host, Descriptor socket, Mapping mapping, std::function<void()> on_closed);

  /// `route` is for a UD run. Nothing is enlisted when the outcome is blocked.
  transport::Sent send(const wire::Run& run, const Segments& payload, const wire::Route* route);
  bool send_brief(wire::Brief headers, std::span<const std::byte> payload);
  bool has_room_for(const wire::Run& datagram) {
    return requests_.reserve(datagram_header + datagram.length) != nullptr;
  }

  /// Rings if a request that needs no help from the peer's program has lain unread too long.
  void watch_for_stall(Instant now);

  /// As Path::rouse.
  bool rouse(Instant now);
  /// As Path::withdraw.
  void withdraw(wire::Qpn peer, wire::Psn first, wire::Psn end);
  bool all_is_read() {
    return requests_.passed(requests_.position()) && responses_.passed(responses_.position());
  }
  /// Does not wait for the reactor to find out. The answer may be some microseconds old.
  bool receiver_lives(Instant now);

  void grant_direct_access(Sharing& sharing);
  Grantor* grantor() const { return grantor_.get(); }

  Channel& channel() const { return channel_; }
  RingWriter& requests() { return requests_; }
  std::uint32_t frames_position() const { return requests_.position() + responses_.position(); }

 private:
  [[gnu::flatten, gnu::noinline]] bool send_ack(wire::Brief headers);
  bool put_brief(RingWriter& ring, wire::Brief headers, std::span<const std::byte> payload);
  transport::Sent send_reference(const wire::Run& run, const Segment& payload);
  void announce_request(const wire::Run& run);
  [[gnu::noinline]] void ring();
  void on_readable();

  Channel& channel_;
  RingWriter requests_;
  RingWriter responses_;
  std::unique_ptr<Grantor> grantor_;
  std::optional<std::uint32_t> one_sided_end_;  // just past the newest WRITE, READ or atomic
  std::optional<Instant> unread_since_;
  std::uint32_t unread_at_ = 0;
  struct Stall {
    std::uint32_t position;
    Instant since;
  };
  std::optional<Stall> stall_;  // as rouse() has seen it
  Instant seen_alive_;
  bool grant_tried_ = false;

  Host& host_;
  std::function<void()> on_closed_;
  Mapping mapping_;
  Descriptor socket_;
  Reactor::Watch watch_;
};

}  // namespace weft::link::local
