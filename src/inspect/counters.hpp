// What the port has carried for one engine, or for the whole process.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace weft::inspect {

struct Counters {
  std::uint64_t bytes_sent = 0;
  std::uint64_t packets_sent = 0;
  std::uint64_t bytes_received = 0;
  std::uint64_t packets_received = 0;
  std::uint64_t writes_landed = 0;  // those that complete no receive
  std::uint64_t malformed = 0;
  std::uint64_t misaddressed = 0;
  std::uint64_t qkey_violations = 0;
  std::uint64_t send_discards = 0;
  std::uint64_t out_of_buffer = 0;
  std::uint64_t out_of_sequence = 0;
  std::uint64_t duplicate_requests = 0;
  std::uint64_t sequence_naks = 0;
  std::uint64_t rnr_naks = 0;
  std::uint64_t ack_timeouts = 0;
  std::uint64_t failures = 0;  // of requests and queue pairs, without the flushes that follow

  void count_sent(std::uint32_t bytes, std::uint32_t packets) {
    bytes_sent += bytes;
    packets_sent += packets;
  }
  void count_received(std::uint32_t bytes, std::uint32_t packets) {
    bytes_received += bytes;
    packets_received += packets;
  }

  /// A transfer succeeded. The first tells `weft run --require-traffic`.
  void note_traffic() {
    if (!traffic_reported_) [[unlikely]] {
      report_traffic();
    }
  }

  Counters& operator+=(const Counters& other);

  struct Named {
    std::string_view path;  // as Linux has it, below a port's folder in sysfs
    std::uint64_t value;
  };
  std::vector<Named> named() const;

 private:
  [[gnu::cold, gnu::noinline]] void report_traffic();
  bool traffic_reported_ = false;
};

}  // namespace weft::inspect
