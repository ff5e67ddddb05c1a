// The receiving end of a channel.
#pragma once

#include <memory>
#include <optional>

#include "link/local/direct_access.hpp"
#include "link/local/line.hpp"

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

  bool has_frames() const { return !responses_.peek().empty() || !requests_.peek().empty(); }
  /// Delivers about `budget` small requests, and any responses. Returns the frames taken.
  [[gnu::flatten, gnu::noinline]] std::size_t take_in(std::size_t budget, Taker taker);
  /// Delivers all that is in the rings by now.
  void drain(Taker taker);
  /// For a mark whose requests the sender has read: whether an answer to one of them can be in the
  /// ring, or wait in the sender, however busy other queue pairs keep both.
  bool may_bring_answer(transport::Mark& mark) const;
  void announce(Attention attention) {
    // Its sender reads this line for every frame.
    if (channel_->attention.load(std::memory_order_relaxed) != attention)
      channel_->attention.store(attention, std::memory_order_relaxed);
  }
  void set_unattended(bool unattended);

  Standing standing{*this};

 private:
  bool can_skip(std::span<const std::byte> response);
  std::size_t deliver(std::span<const std::byte> frame);
  [[gnu::noinline]] transport::Drop deliver_unusual(wire::Run& run, const std::byte* body);
  [[gnu::noinline]] void announce_room();

  Host& host_;
  Channel* channel_;
  RingReader requests_;
  RingReader responses_;
  bool unattended_ = false;
  Ends ends_;
  const Descriptor& socket_;
  Mapping mapping_;
  std::unique_ptr<DirectAccess> direct_;
};

}  // namespace weft::link::local
