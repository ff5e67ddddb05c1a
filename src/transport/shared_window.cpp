#include "transport/shared_window.hpp"

#include <algorithm>

namespace weft::transport {

// However short a packet is, it takes about a KiB of a socket's buffer.
Share::Share(Turns& turns, std::uint32_t mtu, std::function<void()> on_turn)
    : turns_(turns), weight_(std::max(mtu, 1024U)), on_turn_(std::move(on_turn)) {}

std::uint32_t SharedWindow::ask(Share& share, std::uint32_t held, Wish wish, const Timers& clock) {
  const Lock locked(mutex_);
  set_held(share, held);
  share.least_ = wish.least;
  share.most_ = wish.most;
  if (unanswered_since_.load(std::memory_order_relaxed) == Instant::max())
    unanswered_since_.store(clock.now(), std::memory_order_relaxed);
  const bool alone = queues_[0].empty() && queues_[1].empty();
  std::uint32_t turn = alone ? turn_for(share) : 0;
  if (turn == 0 && held == 0 && is_silent(clock.now())) turn = wish.least;
  set_held(share, held + turn);
  if (turn != 0) return turn;
  queues_[wish.doubtful ? 1 : 0].add(share.in_queue_);
  give_turns(share.turns_);
  return 0;
}

std::uint32_t SharedWindow::claim(Share& share) {
  const Lock locked(mutex_);
  share.held_ += share.granted_;
  return std::exchange(share.granted_, 0);
}

void SharedWindow::hold(Share& share, std::uint32_t held) {
  const Lock locked(mutex_);
  set_held(share, held);
  give_turns(share.turns_);
}

void SharedWindow::on_progress(Share& share, std::uint32_t held, Progress progress) {
  const Lock locked(mutex_);
  on_sign_of_life();
  set_held(share, held);
  if (progress.round_trip) measure(*progress.round_trip);
  if (progress.belies_silence && before_silence_) {
    size_ = std::max(size_, before_silence_->size);
    threshold_ = before_silence_->threshold;
    before_silence_.reset();
  }
  if (limited_) grow(progress.packets * share.weight_);
  give_turns(share.turns_);
}

void SharedWindow::on_sign_of_life() {
  unanswered_since_.store(Instant::max(), std::memory_order_relaxed);
}

// What was sent before the last cut says nothing about the size since.
void SharedWindow::on_loss(Loss loss, Instant now) {
  const Lock locked(mutex_);
  if (loss == Loss::reported) before_silence_.reset();
  if (now < last_cut_ + (loss == Loss::reported ? round_trip_ : patience())) return;
  if (loss == Loss::presumed) {
    before_silence_ = {size_, threshold_};
    // Until there is a new measurement, the longer wait is all that is known of the path.
    patience_.store(std::min(2 * patience(), longest_patience), std::memory_order_relaxed);
  }
  last_cut_ = now;
  threshold_ = size_ = std::max(size_ / 2, smallest);
  growth_ = 0;
  shortest_trip_ = Duration::max();  // the route may have changed
}

void SharedWindow::withdraw(Share& share) {
  const Lock locked(mutex_);
  share.in_queue_.unlink();
  share.turns_.recall(share);
  held_ -= std::uint64_t{std::exchange(share.granted_, 0)} * share.weight_;
  give_turns(share.turns_);
}

bool SharedWindow::is_silent(Instant now) const {
  return unanswered_since_.load(std::memory_order_relaxed) <= now - longest_silence;
}

void SharedWindow::set_held(Share& share, std::uint32_t held) {
  held_ += (std::uint64_t{held} - std::exchange(share.held_, held)) * share.weight_;
}

// A turn is worth waiting for whole, since it costs one ACK and one system call for each run.
// Two to four of them keep the path busy.
std::uint32_t SharedWindow::turn_for(const Share& share) const {
  constexpr std::uint32_t most_runs = 8;
  const std::uint32_t runs = std::clamp(size_ / (4 * run_bytes), 1U, most_runs);
  const std::uint32_t fair = std::min(size_ / 2, runs * run_bytes) / share.weight_;
  const std::uint32_t turn = std::max(std::min(share.most_, fair), share.least_);
  return held_ == 0 || held_ + std::uint64_t{turn} * share.weight_ <= size_ ? turn : 0;
}

void SharedWindow::give_turns(const Turns& caller) {
  while (!queues_[0].empty() || !queues_[1].empty()) {
    const bool doubtful = queues_[0].empty() || (doubtful_next_ && !queues_[1].empty());
    Share& share = queues_[doubtful ? 1 : 0].front().share;
    share.granted_ = turn_for(share);
    if (share.granted_ == 0) {
      limited_ = true;
      return;
    }
    doubtful_next_ = !doubtful;
    held_ += std::uint64_t{share.granted_} * share.weight_;
    share.in_queue_.unlink();
    share.turns_.announce(share, caller);
  }
}

void SharedWindow::measure(Duration round_trip) {
  constexpr Duration harmless_delay = std::chrono::microseconds{250};
  shortest_trip_ = std::min(shortest_trip_, round_trip);
  queue_stands_ = round_trip > 2 * shortest_trip_ + harmless_delay;
  // One stall of either program must not slow recovery down for long.
  round_trip = std::min(round_trip, 2 * patience());
  round_trip_ = round_trip_ == Duration{} ? round_trip : (7 * round_trip_ + round_trip) / 8;
  const Duration usual = std::clamp(4 * round_trip_, shortest_patience, longest_patience);
  usual_patience_.store(usual, std::memory_order_relaxed);
  patience_.store(usual, std::memory_order_relaxed);
}

// Where packets already queue up, more of them would add only delay.
void SharedWindow::grow(std::uint32_t bytes) {
  constexpr std::uint32_t step = 4 * kibibyte;
  if (queue_stands_ && size_ >= 4 * run_bytes) return;
  growth_ += bytes;
  if (size_ < threshold_) {
    size_ = std::min(size_ + growth_, threshold_);
  } else if (growth_ >= size_) {
    size_ = std::min(size_ + step, largest);
    before_silence_.reset();
  } else {
    return;
  }
  growth_ = 0;
  limited_ = false;
}

std::shared_ptr<SharedWindow> SharedWindows::find(const IpAddress& destination) {
  if (windows_.size() >= purge_at_) {
    std::erase_if(windows_, [](const auto& entry) { return entry.second.expired(); });
    purge_at_ = 2 * windows_.size() + 1;
  }
  std::weak_ptr<SharedWindow>& known = windows_[destination];
  std::shared_ptr<SharedWindow> window = known.lock();
  if (!window) known = window = std::make_shared<SharedWindow>();
  return window;
}

void Turns::announce(Share& share, const Turns& caller) {
  if (&caller == this) return agenda_.add(share.on_turn_);
  const Lock locked(mail_mutex_);
  mail_.add(share.in_mail_);
  if (!has_mail_.exchange(true)) summon_();
}

void Turns::recall(Share& share) {
  share.on_turn_.unlink();
  const Lock locked(mail_mutex_);
  share.in_mail_.unlink();
}

bool Turns::open_mail() {
  const Lock locked(mail_mutex_);
  has_mail_ = false;
  mail_.for_each([this](Share::Place& place) {
    place.unlink();
    agenda_.add(place.share.on_turn_);
  });
  return true;
}

}  // namespace weft::transport
