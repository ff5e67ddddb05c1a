// The receiving end of a channel.
#pragma once

#include <memory>
#include <optional>

#include "link/local/direct_access.hpp"

namespace weft::link::local {

class Inbox : Pinned {
 public:
  /// What the link hears of this inbox. on_closed may destroy it.
  class Owner {
   public:
    virtual void on_opened(Inbox& inbox) = 0;
    virtual void on_granted(Inbox& inbox) = 0;
    virtual void on_closed(Inbox& inbox) = 0;

   protected:
    ~Owner() = default;
  };

  /// The inbox is not open until the sender's hello has come over `socket`.
  Inbox(Host& host, Owner& owner, Descriptor socket);
  Status watch() { return watch_.start(socket_); }

  /// Handles one message from the socket, if there is one. May destroy the inbox.
  void on_readable();

  bool is_open() const { return channel_ != nullptr; }
  wire::Slot sender() const { return sender_; }
  DirectAccess* direct() const { return direct_.get(); }

  // The rest needs an open inbox.

  bool has_frames() const { return !responses_->peek().empty() || !requests_->peek().empty(); }
  /// Delivers about `budget` small requests, and any responses. Returns the frames taken.
  [[gnu::flatten, gnu::noinline]] std::size_t take_in(std::size_t budget, Taker taker);
  /// Delivers all that is in the rings by now.
  void drain(Taker taker);
  /// For a mark whose requests the sender has read: whether an answer to one of them can be in the
  /// ring, or wait in the sender, however busy other queue pairs keep both.
  bool may_bring_answer(transport::Mark& mark) const;
  void announce(Attention attention) {
    channel_->attention.store(attention, std::memory_order_relaxed);
  }
  void set_unattended(bool unattended);

 private:
  bool open(const Message& hello, std::vector<Descriptor> descriptors);
  bool can_skip(std::span<const std::byte> response);
  std::size_t deliver(std::span<const std::byte> frame);
  [[gnu::noinline]] transport::Drop deliver_unusual(wire::Run& run, const std::byte* body);
  [[gnu::noinline]] void announce_room();

  Host& host_;
  Channel* channel_ = nullptr;
  std::optional<RingReader> requests_;
  std::optional<RingReader> responses_;
  bool unattended_ = false;
  Owner& owner_;
  wire::Slot sender_{};
  Mapping mapping_;
  std::unique_ptr<DirectAccess> direct_;
  Descriptor socket_;
  Reactor::Watch watch_;
};

}  // namespace weft::link::local
