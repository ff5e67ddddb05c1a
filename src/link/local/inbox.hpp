// The receiving end of a channel.
#pragma once

#include <memory>
#include <optional>

#include "link/local/direct_access.hpp"
#include "link/local/outbox.hpp"
#include "transport/ib/short_path.hpp"

namespace weft::link::local {

/// Aligned, because one thread makes the inboxes of all engines.
class alignas(128) Inbox : Pinned {
 public:
  /// The roster's notes.
  struct Standing : ListNode {
    explicit Standing(Inbox& inbox) : inbox(inbox) {}
    Inbox& inbox;
    std::uint32_t place = 0;
    std::uint32_t last_use = 0;
    bool hot = false;
    std::optional<Instant> cooling_since;
  };

  /// `socket` is the caller's, and must outlive the inbox.
  Inbox(Host& host, Ends ends, const Descriptor& socket, Mapping pages);

  Ends ends() const { return ends_; }
  Channel& channel() const { return *channel_; }
  DirectAccess* direct() const { return direct_.get(); }
  void set_direct(std::unique_ptr<DirectAccess> direct) { direct_ = std::move(direct); }

  /// Needs direct access.
  void map_share(const Message& share, const Descriptor& memfd);
  /// Our channel to the same peer, or null.
  void answer_by(Outbox* back);

  /// Receipts count as frames: the peer flags this channel for them, as it does for an ACK.
  bool has_frames() const {
    return !requests_.peek().empty() || !responses_.peek().empty() || has_receipts();
  }
  /// Among many peers, all that a look needs has left the caches, and each load waits for the one
  /// before. Call these for all the inboxes that are due, in this order, so that the waits overlap.
  void prefetch_rings() const;
  void prefetch_queues() const;
  /// Delivers about `budget` small requests, and any responses. Returns the frames taken.
  [[gnu::flatten, gnu::noinline]] std::size_t take_in(std::size_t budget, Taker taker);
  /// Delivers all that is in the rings by now.
  void drain(Taker taker);
  /// For a mark whose requests the sender has read: whether an answer to one of them can be in the
  /// ring, or wait in the sender, however busy other queue pairs keep both.
  bool may_bring_answer(transport::Mark& mark) const;
  void announce(Attention attention) {
    // Its sender reads this line for every frame.
    if (channel_->signs.attention.load(std::memory_order_relaxed) != attention)
      channel_->signs.attention.store(attention, std::memory_order_relaxed);
  }
  void set_unattended(bool unattended);
  /// Taking in that many bytes from this peer has taken so long.
  void note_cost(Way way, std::uint32_t bytes, Duration taken);
  Way quicker_way() const { return costs_.quicker(); }

  Standing standing{*this};

 private:
  bool has_receipts() const { return back_ != nullptr && back_->has_receipts(); }
  void note_requests(Taker taker, const transport::ib::ShortPath::Batch& batch);
  [[gnu::flatten, gnu::noinline]] std::size_t take_response(std::span<const std::byte> frame);
  [[gnu::flatten, gnu::noinline]] void take_receipts();
  /// By the general way. Returns what it cost beyond its size.
  [[gnu::noinline]] std::size_t deliver(std::span<const std::byte> frame);
  [[gnu::noinline]] transport::Drop deliver_unusual(wire::Run& run, const std::byte* body);
  [[gnu::noinline]] void announce_room();
  void tell_of_shared_pages();

  Host& host_;
  Channel* channel_;
  RingReader requests_;
  RingReader responses_;
  Outbox* back_ = nullptr;
  wire::Qpn last_served_{};
  bool unattended_ = false;
  CopyCosts costs_;
  std::uint32_t bulk_frames_ = 0;
  Ends ends_;
  const Descriptor& socket_;
  Mapping mapping_;
  std::unique_ptr<DirectAccess> direct_;
};

}  // namespace weft::link::local
