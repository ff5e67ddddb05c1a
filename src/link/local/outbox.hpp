// The sending end of a channel.
#pragma once

#include <memory>

#include "link/local/channel.hpp"
#include "link/local/grantor.hpp"

namespace weft::link::local {

/// As a node, it is on its link's list while a WRITE, READ or atomic may lie unread in it.
class alignas(128) Outbox : public ListNode {
 public:
  /// Frames can be written at once; the receiver finds them when it has opened the channel.
  static Result<std::unique_ptr<Outbox>> open(std::shared_ptr<Line> line, Ends ends,
                                              List<Outbox>& watched);
  Outbox(std::shared_ptr<Line> line, Ends ends, Mapping mapping, List<Outbox>& watched);
  ~Outbox();

  const Line& line() const { return *line_; }

  /// `route` is for a UD run. Nothing is enlisted when the outcome is blocked.
  transport::Sent send(const wire::Run& run, const Segments& payload, const wire::Route* route);
  bool send_brief(wire::Brief headers, std::span<const std::byte> payload);
  bool has_room_for(const wire::Run& datagram) {
    return requests_.reserve(datagram_header + datagram.length) != nullptr;
  }

  /// Rings if a request that needs no help from the peer's program has lain unread too long.
  void watch_for_stall(Instant now);

  /// Unless that has been done already.
  void ring_once();
  /// As DirectPath::rouse.
  bool rouse(Instant now);
  /// As DirectPath::withdraw.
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
  Attention attention() const { return channel_.attention.load(std::memory_order_relaxed); }
  /// For a channel that is cold, or a receiver that is asleep, or with `urgent` one that only
  /// polls.
  [[gnu::noinline]] void alert(bool urgent);
  void ring();

  Channel& channel_;
  RingWriter requests_;
  RingWriter responses_;
  std::unique_ptr<Grantor> grantor_;
  std::uint32_t one_sided_end_ = 0;  // just past the newest WRITE, READ or atomic
  std::optional<Instant> unread_since_;
  std::uint32_t unread_at_ = 0;
  struct Stall {
    std::uint32_t position;
    Instant since;
  };
  std::optional<Stall> stall_;  // as rouse() has seen it
  Instant seen_alive_;
  bool grant_tried_ = false;

  List<Outbox>& watched_;
  Ends ends_;
  std::shared_ptr<Line> line_;
  Mapping mapping_;
};

}  // namespace weft::link::local
