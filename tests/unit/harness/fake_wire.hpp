// A link that keeps what is sent until a test delivers it, and misbehaves on request.
#pragma once

#include <deque>
#include <functional>
#include <string>

#include "harness/bytes.hpp"
#include "transport/link.hpp"

namespace weft::test {

/// Every connection starts here, so that most scripts cross the wrap. Scripts count from it.
inline constexpr wire::Psn first_psn{wire::mask24 - 1};

struct Packet {
  wire::Run run;
  Bytes payload;
  wire::Route route;
};

class FakeWire final : public transport::Path, public transport::Network, transport::DirectPath {
 public:
  FakeWire() : Path({.direct = this}) {}

  static constexpr std::uint32_t unlimited = 1U << 16;

  /// A run is named as in "send 0", "write.middle 1", "response 0-3" or "nak.sequence 2".
  static std::string name_of(const wire::Run& run);
  /// The names of all that was sent since the last call, lost or not.
  std::string trace() { return std::exchange(trace_, {}); }

  // Each of these acts once, on the next run of that name.
  void drop(const std::string& name) { rules_.push_back({name, Fate::dropped}); }
  void duplicate(const std::string& name) { rules_.push_back({name, Fate::duplicated}); }
  void delay(const std::string& name) { rules_.push_back({name, Fate::delayed}); }
  void release_delayed();

  /// Makes room without limit, and runs those who waited for it.
  void unblock();

  std::deque<Packet> in_flight;
  std::uint32_t packets_per_run = 1;
  std::uint32_t room_for_requests = unlimited;  // in runs
  std::uint32_t room_for_responses = unlimited;
  bool cut = false;
  bool peer_is_slow = false;
  bool like_a_network = false;  // set before connecting
  std::function<void(Packet&)> tamper;

  transport::Sent send(const wire::Run& run, const Segments& payload, Task& retry) override {
    return send_datagram({}, run, payload, retry);
  }
  transport::Sent send_datagram(const wire::Route& route, const wire::Run& run,
                                const Segments& payload, Task& retry) override;
  void yield(bool /*responses*/, Task& retry) override { waiters_.add(retry); }
  std::string explain_silence(wire::Qpn /*peer*/) override { return "the wire is cut"; }
  transport::Mark mark() override { return {}; }
  bool may_still_answer(transport::Mark& /*mark*/) override { return peer_is_slow; }
  Result<std::shared_ptr<Path>> connect(const wire::Route& /*route*/, wire::Qpn /*own*/,
                                        wire::Qpn /*peer*/) override {
    nature_.lossy = like_a_network;
    return std::shared_ptr<Path>(this, [](Path*) {});
  }

 private:
  enum class Fate { carried, dropped, duplicated, delayed };
  struct Rule {
    std::string name;
    Fate fate;
  };
  void carry(Packet packet);

  std::vector<Rule> rules_;
  std::vector<Packet> delayed_;
  std::string trace_;
  TaskList waiters_;
};

}  // namespace weft::test
