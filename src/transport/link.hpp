// What the InfiniBand engine needs from a link, and what a link hands to the engine.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/result.hpp"
#include "base/segments.hpp"
#include "base/task.hpp"
#include "base/timers.hpp"
#include "transport/payload.hpp"
#include "wire/run.hpp"

namespace weft::transport {

/// Why a request got no answer. A link that can tell the sender does, for its explanation.
enum class Drop : std::uint8_t { none, no_such_qp, not_ready, in_error, wrong_type, by_fault };

/// Takes the runs that links receive. It never waits.
class Sink {
 public:
  /// `route` comes with every packet from a network, and with every UD run.
  virtual Drop receive(const wire::Run& run, Payload payload, const wire::Route* route) = 0;

 protected:
  ~Sink() = default;
};

/// The cause to give when a copy meets a fault.
inline constexpr const char* unmapped_page =
    "a page of its region is not mapped, or lies beyond the end of its file";

struct Sent {
  enum Outcome : std::uint32_t {
    taken,    // which includes "lost on the way"
    blocked,  // the link will run the retry task when it has room
    fault,    // a page is not there
  };
  Outcome outcome;
  std::uint32_t length = 0;  // the whole payload, or a whole number of packets
};

/// A region that the responder has checked once, for the requester to use directly from now on.
struct Lease {
  wire::Qpn responder;
  wire::Qpn requester;
  std::uint32_t key;
  std::uint32_t rights;
  std::uint64_t start;
  std::uint64_t length;
  std::uint64_t memory;

  friend bool operator==(const Lease&, const Lease&) = default;
};

/// Above this size a copy costs far more than the system call that makes it.
inline constexpr std::uint32_t bulk_bytes = 32 * 1024;

struct LeasedAccess {
  wire::Qpn responder;
  wire::Qpn requester;
  std::uint32_t key;
  std::uint32_t right;  // IBV_ACCESS_REMOTE_READ or IBV_ACCESS_REMOTE_WRITE
  std::uint64_t address;
  std::uint32_t length;  // to the end of the message
};

enum class Recall { leases, leases_and_requests };

/// The longest that a control verb waits for a peer which seems to be answering.
inline constexpr Duration longest_settling = std::chrono::seconds{1};

/// A point behind some requests, and how far their answers have been traced. Only a link reads it.
struct Mark {
  std::uint32_t connection = 0;
  std::uint32_t stage = 0;
  std::uint32_t position = 0;
};

/// The way to one peer.
class Path : Pinned {
 public:
  virtual ~Path() = default;

  /// Sends as much of `run` as fits. Responses never wait behind requests.
  virtual Sent send(const wire::Run& run, const Segments& payload, Task& retry) = 0;
  /// A quicker way that a link may have. After false nothing has happened, and send() will do.
  virtual bool send_brief(wire::Brief /*headers*/, std::span<const std::byte> /*payload*/) {
    return false;
  }
  /// Runs `retry` soon, once the others who wait have had a turn.
  virtual void yield(bool responses, Task& retry) = 0;
  /// Why nothing has come back from the queue pair `peer`, as far as the link knows.
  virtual std::string explain_silence(wire::Qpn peer) = 0;

  /// Whether packets get lost in the ordinary way of things, so that a sender must pace itself.
  virtual bool lossy() const { return false; }

  // A link that loses nothing knows when the peer is merely slow.

  /// A point behind every request sent so far.
  virtual Mark mark() { return {}; }
  /// Whether an answer to a request before `mark` can still come.
  virtual bool may_still_answer(Mark& /*mark*/) { return false; }
  /// Wakes a peer that has not read what was sent. False if it is stopped, or will not wake.
  virtual bool rouse() { return true; }
  /// The requests for the queue pair `peer` in this range of PSNs must not arrive any more.
  virtual void withdraw(wire::Qpn /*peer*/, wire::Psn /*first*/, wire::Psn /*end*/) {}
  /// A link keeps what it needs for a peer only while the path has users.
  virtual void count_users(int /*change*/) {}

  // A link that shares a host with the peer can reach its memory.

  virtual void offer(const Lease& /*lease*/) {}
  /// Whether a lease covers the access, and using it is better than sending packets.
  virtual bool prefers_lease(const LeasedAccess& /*access*/) { return false; }
  /// Whether it is so much better that the access should wait for the requests before it.
  virtual bool lease_is_worth_waiting_for(const LeasedAccess& /*access*/) { return false; }
  /// Does the first part of the access, which `local` covers. False if it must go by packets.
  virtual bool use_lease(const LeasedAccess& /*access*/, const Segments& /*local*/) {
    return false;
  }
  /// Returns once the peer cannot reach memory through these grants of our QP `owner`.
  virtual void recall(wire::Qpn /*owner*/, Recall /*what*/) {}
};

/// Chooses the link for each peer.
class Network {
 public:
  virtual Result<std::shared_ptr<Path>> connect(const wire::Route& route, wire::Qpn peer) = 0;
  virtual Sent send_datagram(const wire::Route& route, const wire::Run& run,
                             const Segments& payload, Task& retry) = 0;

 protected:
  ~Network() = default;
};

}  // namespace weft::transport
