#include "transport/ib/congestion.hpp"

#include <algorithm>
#include <utility>

namespace weft::transport::ib {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t kibibyte = 1024;
constexpr std::uint32_t smallest_window = 4;
// A peer may hold an ACK for about this long.
constexpr Duration shortest_probe = 2ms;
constexpr Duration longest_probe = 1s;
constexpr int largest_backoff = 9;

}  // namespace

// A run is what one segmented datagram holds. The first window fits a default socket buffer of
// 208 KiB, and the quick growth ends where the largest that an ordinary user can ask for does.
Congestion::Congestion(std::uint32_t mtu, Timers& timers, std::function<bool()> on_silence)
    : timers_(timers),
      on_silence_(std::move(on_silence)),
      longest_run_(std::min(60 * kibibyte / mtu, 60U)),
      read_piece_(2 * longest_run_),
      largest_window_(2048 * kibibyte / mtu),
      window_(2 * longest_run_),
      threshold_(4 * longest_run_),
      probe_(timers, [this] { on_probe(); }) {}

std::uint32_t Congestion::admit_run(std::uint32_t in_flight, std::uint32_t wanted) {
  // Two runs to a window keep the path busy, and a run is worth waiting for whole.
  const std::uint32_t run = std::min({wanted, longest_run_, window_ / 2});
  if (in_flight + run <= window_) return run;
  limited_ = true;
  return 0;
}

bool Congestion::admit_read(std::uint32_t in_flight, std::uint32_t packets) {
  if (in_flight == 0 || in_flight + packets <= window_) return true;
  limited_ = true;
  return false;
}

void Congestion::on_sent(wire::Psn end, bool first_time) {
  if (first_time && !sample_) sample_ = {end, timers_.now()};
  if (!probe_.running()) start_probe();
}

void Congestion::on_progress(wire::Psn unacknowledged, std::uint32_t packets) {
  progressed_ = true;
  if (sample_ && unacknowledged - sample_->end >= 0) {
    const Duration measured = timers_.now() - sample_->sent;
    round_trip_ = round_trip_ == Duration{} ? measured : (7 * round_trip_ + measured) / 8;
    sample_.reset();
  }
  // Until there is a measurement, the longer wait is all that is known of the path.
  if (round_trip_ != Duration{}) backoff_ = 0;
  if (!limited_) return;
  growth_ += packets;
  if (window_ < threshold_) {
    window_ = std::min(window_ + std::exchange(growth_, 0), threshold_);
    limited_ = false;
  } else if (growth_ >= window_) {
    window_ = std::min(window_ + 1, largest_window_);
    growth_ = 0;
    limited_ = false;
  }
}

void Congestion::on_loss() {
  threshold_ = window_ = std::max(window_ / 2, smallest_window);
  growth_ = 0;
}

void Congestion::start_probe() {
  progressed_ = false;
  probe_.start(
      std::min(std::max(4 * round_trip_, shortest_probe) * (1 << backoff_), longest_probe));
}

void Congestion::on_probe() {
  if (progressed_) return start_probe();
  // Silence is often just a peer that was not running, so the window grows back quickly.
  const std::uint32_t window = window_;
  const int backoff = std::exchange(backoff_, std::min(backoff_ + 1, largest_backoff));
  window_ = std::max(window_ / 2, smallest_window);
  if (on_silence_()) return;
  window_ = window;
  backoff_ = backoff;
}

}  // namespace weft::transport::ib
