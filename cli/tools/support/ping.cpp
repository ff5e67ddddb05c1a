#include "support/ping.hpp"

#include <poll.h>

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <limits>

#include "base/printable.hpp"

namespace weft::tool {
namespace {

constexpr std::uint64_t day_in_milliseconds = 86'400'000;
/// A bucket is a float without the low bits of its mantissa, which leaves ten.
constexpr int dropped_bits = 13;

/// False if a signal asked to stop.
bool pause_until(Deadline deadline) {
  pollfd stop{stop_descriptor(), POLLIN, 0};
  while (!stop_requested() && !deadline.has_passed()) poll(&stop, 1, deadline.poll_timeout());
  return !stop_requested();
}

double microseconds(Clock::duration time) {
  return std::chrono::duration<double, std::micro>(time).count();
}

}  // namespace

Result<PingPlan, Complaint> read_ping_plan(const Arguments& arguments, std::uint16_t default_port,
                                           PingPlan defaults) {
  const std::optional<std::string> local = arguments.text("listen");
  if (local.has_value() != arguments.operands.empty()) {
    return bad_usage("ping needs either a HOST or --listen ADDR");
  }
  for (const char* const name : {"mode", "interval", "timeout", "source"}) {
    if (local && arguments.text(name)) {
      return bad_usage("--" + std::string(name) + " is for a client, not for --listen");
    }
  }
  WEFT_TRY(address, parse_address(local ? *local : arguments.operands[0], default_port));
  WEFT_TRY(count,
           arguments.number("count", defaults.count, 1, std::numeric_limits<std::int64_t>::max()));
  WEFT_TRY(interval,
           arguments.number("interval", defaults.interval.count(), 0, day_in_milliseconds));
  WEFT_TRY(timeout, arguments.number("timeout", defaults.timeout.count(), 1, day_in_milliseconds));
  PingPlan plan{.address = address,
                .listening = local.has_value(),
                .count = count,
                .interval = std::chrono::milliseconds(interval),
                .timeout = std::chrono::milliseconds(timeout)};
  if (const std::optional<std::string> from = arguments.text("source")) {
    WEFT_TRY(source, parse_address(*from, 0));
    plan.source = source;
  }
  return plan;
}

void Distribution::add(double sample) {
  ++buckets_[std::bit_cast<std::uint32_t>(static_cast<float>(sample)) >> dropped_bits];
  least_ = count_ == 0 ? sample : std::min(least_, sample);
  most_ = std::max(most_, sample);
  const double before = std::exchange(mean_, mean_ + (sample - mean_) / ++count_);
  squared_deviations_ += (sample - before) * (sample - mean_);
}

double Distribution::percentile(double percent) const {
  std::uint64_t seen = 0;
  for (const auto& [bucket, samples] : buckets_) {
    seen += samples;
    if (100.0 * seen >= percent * count_) {
      return std::clamp<double>(std::bit_cast<float>(bucket << dropped_bits), least_, most_);
    }
  }
  return most_;
}

void Distribution::print(const char* name, const char* unit) const {
  std::printf("%s min/avg/max/mdev = %.3f/%.3f/%.3f/%.3f %s\n", name, least_, mean_, most_,
              std::sqrt(squared_deviations_ / count_), unit);
  std::printf("%s p1/p50/p90/p99/p99.9 = %.3f/%.3f/%.3f/%.3f/%.3f %s\n", name, percentile(1),
              percentile(50), percentile(90), percentile(99), percentile(99.9), unit);
}

int run_probes(const PingPlan& plan, const PingStyle& style,
               const std::function<Result<PingReply>()>& probe) {
  const std::string host = printable(plan.address.host());
  const Clock::time_point start = Clock::now();
  Distribution samples;
  std::uint64_t sent = 0;
  std::uint64_t corrupt = 0;
  for (Deadline next = start; (plan.count == 0 || sent < plan.count) && pause_until(next);) {
    next = plan.interval;
    ++sent;
    const Result<PingReply> reply = probe();
    if (!reply) {
      log("no reply to probe " + std::to_string(sent) + ": " + reply.error().message());
      break;
    }
    const double time = microseconds(reply->time);
    samples.add(style.bytes_per_probe == 0 ? time : style.bytes_per_probe / time);
    corrupt += reply->intact ? 0 : 1;
    if (style.reply_size) {
      std::printf("%zu bytes from %s: seq=%" PRIu64 " time=%.1f us%s\n", *style.reply_size,
                  host.c_str(), sent, time, reply->intact ? "" : " (wrong data)");
    }
  }
  std::printf("\n--- %s ping statistics ---\n%" PRIu64 " sent, %" PRIu64 " received, %" PRIu64
              " corrupt, time %.0f ms\n",
              host.c_str(), sent, samples.count(), corrupt,
              microseconds(Clock::now() - start) / 1000);
  if (samples.count() == 0) return 1;
  const bool timed = style.bytes_per_probe == 0;
  samples.print(timed ? "rtt" : "bandwidth", timed ? "us" : "MB/s");
  return samples.count() == sent && corrupt == 0 ? 0 : 1;
}

}  // namespace weft::tool
