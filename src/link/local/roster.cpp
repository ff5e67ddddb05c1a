#include "link/local/roster.hpp"

#include <algorithm>

namespace weft::link::local {
namespace {

// In ticks of the roster's clock. An inbox displaces a hot one only if it is used far more often,
// so that many peers in turn cause no churn.
constexpr std::uint32_t recent = 8;
constexpr std::uint32_t stale = 64;

// No store stays unseen by another core for this long.
constexpr std::chrono::microseconds cooling_time{20};

}  // namespace

Inbox* Roster::add(std::unique_ptr<Inbox> inbox) {
  auto free = std::find(by_place_.begin(), by_place_.end(), nullptr);
  if (free == by_place_.end()) {
    if (by_place_.size() == Tray::places) return nullptr;
    free = by_place_.emplace(by_place_.end());
  }
  Inbox& added = *(*free = std::move(inbox));
  added.standing.place = free - by_place_.begin();
  added.standing.last_use = clock_ - stale;
  added.channel().flag = first_place_ + added.standing.place + 1;
  ready_.add(added.standing);
  return &added;
}

void Roster::remove(Inbox& inbox) {
  if (inbox.standing.hot) *std::ranges::find(hot_, &inbox) = hot_[--hot_count_];
  by_place_[inbox.standing.place].reset();
}

std::size_t Roster::take_in_by_turns(std::size_t budget, Taker taker) {
  std::size_t count = 0;
  for (std::size_t left = hot_count_; left > 0 && count < budget; --left) {
    if (++turn_ >= hot_count_) turn_ = 0;
    if (hot_[turn_]->has_frames()) count += take_in_hot(*hot_[turn_], budget - count, taker);
  }
  return count;
}

void Roster::collect_flagged() {
  std::size_t count = 0;
  tray_.take([&](std::uint32_t place) {
    if (place >= by_place_.size() || !by_place_[place]) return;
    Inbox::Standing& standing = by_place_[place]->standing;
    if (std::exchange(standing.cooling_since, std::nullopt)) standing.unlink();
    ready_.add(standing);
    ++count;
  });
  if (count < 2) return;
  // More would push the first out of the cache again.
  constexpr std::size_t most_prefetched = 64;
  for (const auto prefetch : {&Inbox::prefetch_rings, &Inbox::prefetch_queues}) {
    count = 0;
    ready_.for_each([&](Inbox::Standing& standing) {
      if (count++ < most_prefetched) (standing.inbox.*prefetch)();
    });
  }
}

// At least one gets a turn, however busy the hot ones are.
std::size_t Roster::take_in_ready(std::size_t budget, Taker taker) {
  if (tray_.any()) collect_flagged();
  std::size_t count = 0;
  while (!ready_.empty() && (count == 0 || count < budget)) {
    Inbox& inbox = ready_.front().inbox;
    if (inbox.has_frames()) count += inbox.take_in(std::max<std::size_t>(budget - count, 1), taker);
    inbox.standing.unlink();
    review(inbox);
  }
  return count;
}

void Roster::review(Inbox& inbox) {
  Inbox::Standing& standing = inbox.standing;
  ++clock_;
  const std::uint32_t unused_for = clock_ - std::exchange(standing.last_use, clock_);
  if (!standing.hot && hot_count_ == hot_.size() && unused_for <= recent) {
    const auto is_stale = [this](Inbox* hot) { return clock_ - hot->standing.last_use > stale; };
    if (auto* const victim = std::ranges::find_if(hot_, is_stale); victim != hot_.end())
      make_cold(**victim);
  }
  if (!standing.hot && hot_count_ < hot_.size()) {
    standing.hot = true;
    hot_[hot_count_++] = &inbox;
  }
  if (standing.hot) return inbox.announce(attention_);
  if (inbox.has_frames()) return ready_.add(standing);
  if (inbox.channel().signs.attention.load(std::memory_order_relaxed) != Attention::cold)
    make_cold(inbox);
}

void Roster::make_cold(Inbox& inbox) {
  Inbox::Standing& standing = inbox.standing;
  if (std::exchange(standing.hot, false)) *std::ranges::find(hot_, &inbox) = hot_[--hot_count_];
  inbox.announce(Attention::cold);
  standing.unlink();
  if (inbox.has_frames()) return ready_.add(standing);
  standing.cooling_since = Clock::now();
  cooling_.add(standing);
}

void Roster::keep_up() {
  ++clock_;
  if (hot_count_ > 1) {
    const auto age = [this](Inbox* hot) { return clock_ - hot->standing.last_use; };
    Inbox* const oldest = std::ranges::max(std::span(hot_).first(hot_count_), {}, age);
    if (age(oldest) > stale) make_cold(*oldest);
  }
  finish_cooling();
}

void Roster::finish_cooling() {
  if (cooling_.empty()) return;
  const Instant now = Clock::now();
  cooling_.for_each([&](Inbox::Standing& standing) {
    const bool missed = standing.inbox.has_frames();
    if (!missed && now - *standing.cooling_since < cooling_time) return;
    standing.cooling_since.reset();
    standing.unlink();
    if (missed) ready_.add(standing);
  });
}

void Roster::drain() {
  finish_cooling();
  if (tray_.any()) collect_flagged();
  const auto drain = [](Inbox::Standing& standing) { standing.inbox.drain(Taker::program); };
  for (Inbox* const inbox : std::span(hot_).first(hot_count_)) drain(inbox->standing);
  ready_.for_each(drain);
  cooling_.for_each(drain);
}

void Roster::announce(Attention attention) {
  attention_ = attention;
  for (Inbox* const inbox : std::span(hot_).first(hot_count_)) inbox->announce(attention);
  // Against the senders' flag-then-look.
  if (tray_.attention.load(std::memory_order_relaxed) != attention) tray_.attention = attention;
}

}  // namespace weft::link::local
