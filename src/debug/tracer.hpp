// Under --trace and --trace-file: each call, and each request from its post to its completion.
#pragma once

#include <deque>

#include "base/settings.hpp"
#include "debug/room.hpp"
#include "verbs/queue_pair.hpp"

namespace weft::debug {

/// Needs the lock, except for its constant methods.
class Tracer : Pinned {
 public:
  explicit Tracer(const Settings& settings);

  bool shows(Call call) const;
  /// The call has ended.
  void show(Call call, const CallScope::Notes& notes) const;

  void on_send(verbs::QueuePair& qp, const verbs::SendRequest& request);
  void on_receive(verbs::Object& owner, const ibv_recv_wr& request);
  /// `qp` is null if it is another process's.
  void on_polled(verbs::QueuePair* qp, const verbs::Completion& completion, bool sent);
  void forget(verbs::Object& owner);

 private:
  struct Request {
    std::uint64_t id;
    std::uint64_t serial;
    Instant posted;
  };
  /// The messages of a reliable connection, which both ends count alike.
  struct Flow {
    std::string outward;
    std::string inward;
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
  };

  void begin(const verbs::Occupancy& queue, std::uint64_t id, const std::string& phrase);
  Flow& flow_of(verbs::QueuePair& qp);
  /// `fields` are those beside the phase, the time and the thread.
  void write(char phase, Instant time, const std::string& fields) const;
  /// `end` is the phase: 's' for the tail, and 'f' for the head.
  void write_arrow(char end, const std::string& way, std::uint64_t number) const;

  bool prints_;
  std::vector<std::string> wanted_;
  std::vector<std::string> unwanted_;
  Descriptor file_;
  std::uint64_t last_serial_ = 0;
  std::unordered_map<const verbs::Occupancy*, std::deque<Request>> outstanding_;
  std::unordered_map<const verbs::Object*, Flow> flows_;
};

}  // namespace weft::debug
