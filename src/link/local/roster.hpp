// Which of an engine's inboxes a poll reads, so that its cost follows the traffic and not the
// peers.
#pragma once

#include <memory>
#include <vector>

#include "link/local/inbox.hpp"

namespace weft::link::local {

/// A few inboxes are hot, and every poll reads them. The senders to the others flag them.
class Roster : Pinned {
 public:
  Roster(Tray& tray, std::uint32_t engine) : tray_(tray), first_place_(engine * Tray::places) {}

  /// Null if there is no place left.
  Inbox* add(std::unique_ptr<Inbox> inbox);
  void remove(Inbox& inbox);
  /// Needs no lock.
  void flag(const Inbox& inbox) { tray_.flag(inbox.standing.place); }

  /// Takes in about `budget` requests. Returns the frames taken.
  std::size_t take_in(std::size_t budget, Taker taker) {
    std::size_t count = 0;
    if (hot_count_ == 1) [[likely]] {
      if (hot_[0]->has_frames()) count = take_in_hot(*hot_[0], budget, taker);
    } else if (hot_count_ != 0) {
      count = take_in_by_turns(budget, taker);
    }
    if (tray_.any() || !ready_.empty()) [[unlikely]] {
      count += take_in_ready(budget - std::min(budget, count), taker);
    }
    return count;
  }
  /// Takes in all that has arrived by now.
  void drain();
  void announce(Attention attention);
  /// Call it now and then, and after falling asleep.
  void keep_up();

  template <class Visit>
  void for_each(Visit visit) {
    for (const std::unique_ptr<Inbox>& inbox : by_place_) {
      if (inbox) visit(*inbox);
    }
  }

 private:
  std::size_t take_in_hot(Inbox& inbox, std::size_t budget, Taker taker) const {
    inbox.standing.last_use = clock_;
    return inbox.take_in(budget, taker);
  }
  [[gnu::noinline]] std::size_t take_in_by_turns(std::size_t budget, Taker taker);
  [[gnu::noinline]] std::size_t take_in_ready(std::size_t budget, Taker taker);
  void collect_flagged();
  void review(Inbox& inbox);
  void finish_cooling();
  void make_cold(Inbox& inbox);

  Tray& tray_;
  std::array<Inbox*, 4> hot_{};
  std::size_t hot_count_ = 0;
  std::size_t turn_ = 0;
  /// Counts the looks at cold inboxes, and the calls of keep_up().
  std::uint32_t clock_ = 0;
  List<Inbox::Standing> ready_;
  /// Just made cold. Senders do not fence between a frame and their look at `attention`, so one may
  /// have failed to flag its last.
  List<Inbox::Standing> cooling_;
  Attention attention_ = Attention::asleep;
  std::uint32_t first_place_;
  std::vector<std::unique_ptr<Inbox>> by_place_;
};

}  // namespace weft::link::local
