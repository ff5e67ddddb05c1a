// What the verbs objects need from the rooms above them.
#pragma once

#include <infiniband/verbs.h>

#include <memory>

#include "base/ip_address.hpp"
#include "base/mutex.hpp"
#include "base/pinned.hpp"
#include "base/result.hpp"
#include "base/timers.hpp"
#include "wire/numbers.hpp"

namespace weft::verbs {

class EngineCore;
class QueuePair;
class SharedReceiveQueue;
struct Grant;

/// A port's place in a multicast group.
struct Membership {
  IpAddress group;
  std::uint8_t port;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy misreads the generated comparison.
  friend auto operator<=>(const Membership&, const Membership&) = default;
};

/// What keeps a queue pair's oldest send from ending.
struct Wait {
  enum Kind : std::uint8_t { none, for_receive, for_answer } kind = none;
  Duration so_far{};  // if it is known
  std::string remark;
};

/// Carries one queue pair's traffic, from RTR until RESET or destruction.
class Transport : Pinned {
 public:
  virtual ~Transport() = default;

  /// The attributes in `mask` have changed, or the state has.
  virtual void on_modified(int mask) = 0;
  /// Starts on the send queue, as far as it can without waiting.
  virtual void transmit() = 0;
  /// Queues one request of a connected queue pair in RTS, transmits, and runs the agenda.
  /// Gives 0 or an errno.
  [[gnu::noinline]] virtual int post(QueuePair& qp, const ibv_send_wr& request) noexcept;
  /// Brings the attributes that traffic changes up to date.
  virtual void report(ibv_qp_attr& /*attributes*/) const {}
  /// Whether any request has been started and not completed.
  virtual bool sending() const = 0;
  virtual Wait wait() const { return {sending() ? Wait::for_answer : Wait::none}; }
  /// How long it is worth waiting for the queued requests to end: zero if the peer is not
  /// answering. Asking hurries the peer along.
  virtual Duration patience() = 0;
  /// The queue pair is in error. Afterwards neither side touches its requests' memory.
  virtual void stop() = 0;
};

class Backend {
 public:
  virtual Result<std::unique_ptr<Transport>> make_transport(QueuePair& qp) = 0;
  /// The backend owns it.
  virtual EngineCore& add_engine(std::uint32_t index, Mutex& mutex) = 0;
  /// One more, for its QP numbers.
  virtual Result<wire::Slot> claim_slot() { return fail(EADDRINUSE); }
  /// A region of host memory has come; or is going, and its key has been revoked.
  virtual void on_registered(const Grant& /*region*/) noexcept {}
  virtual void on_deregistered(const Grant& /*region*/) {}
  /// An XRC target has had an event. Needs only its engine's lock.
  virtual void on_target_event(wire::Qpn /*target*/, ibv_event_type /*event*/) {}
  /// An XRC SRQ is going.
  virtual void on_destroying(const SharedReceiveQueue& /*queue*/) {}
  virtual Status join_group(const Membership& membership) = 0;
  virtual void leave_group(const Membership& membership) = 0;

 protected:
  ~Backend() = default;
};

}  // namespace weft::verbs
