// The sending end of a channel.
#pragma once

#include <memory>

#include "base/prefetch.hpp"
#include "link/local/channel.hpp"
#include "link/local/grantor.hpp"

namespace weft::link::local {

class alignas(128) Outbox final : public transport::Lane {
 public:
  /// Frames can be written at once; the receiver finds them when it has opened the channel.
  static Result<std::unique_ptr<Outbox>> open(std::shared_ptr<Line> line, Ends ends,
                                              List<Lane>& watched);
  Outbox(std::shared_ptr<Line> line, Ends ends, Mapping mapping, List<Lane>& watched);
  ~Outbox();

  const Line& line() const { return *line_; }

  /// `route` is for a UD run. Nothing is enlisted when the outcome is blocked. `polled` says that
  /// our program will be back soon with more of a long payload.
  transport::Sent send(const wire::Run& run, const Segments& payload, const wire::Route* route,
                       bool polled);
  Way quicker_way() const {
    return channel_.quicker_way.load(std::memory_order_relaxed) == Way::ring ? Way::ring
                                                                             : Way::kernel;
  }
  bool has_room_for(const wire::Run& datagram) {
    return requests().reserve(datagram_header + datagram.length) != nullptr;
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
    return requests().passed(requests().position()) && responses().passed(responses().position());
  }
  /// Does not wait for the reactor to find out. The answer may be some microseconds old.
  bool receiver_lives(Instant now);

  /// Those that prefetch() reads.
  void prefetch_members() const {
    weft::prefetch(this, reinterpret_cast<const std::byte*>(&place_) -
                             reinterpret_cast<const std::byte*>(this));
  }
  void prefetch() const;

  void grant_direct_access(Sharing& sharing);
  Grantor* grantor() const { return grantor_.get(); }

  Channel& channel() const { return channel_; }

 private:
  transport::Sent send_copy(const wire::Run& run, const Segments& payload,
                            const wire::Route* route);
  transport::Sent send_reference(const wire::Run& run, const Segment& payload);
  void announce_request(const wire::Run& run);
  void alert(bool urgent) override;
  void find_tray();
  void ring();

  /// Where we flag this channel, once the receiver has said so.
  Tray* tray_ = nullptr;
  std::uint32_t place_ = 0;
  Channel& channel_;
  std::unique_ptr<Grantor> grantor_;
  std::optional<Instant> unread_since_;
  std::uint32_t unread_at_ = 0;
  struct Stall {
    std::uint32_t position;
    Instant since;
  };
  std::optional<Stall> stall_;  // as rouse() has seen it
  Trials trials_;
  Instant seen_alive_;
  bool grant_tried_ = false;

  Ends ends_;
  std::shared_ptr<Line> line_;
  Mapping mapping_;
};

}  // namespace weft::link::local
