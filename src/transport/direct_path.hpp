// What only a link to the same host can do: it loses nothing, sees how far the peer has come, and
// may reach its memory.
#pragma once

#include <span>

#include "base/segments.hpp"
#include "wire/run.hpp"

namespace weft::transport {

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

/// A point behind some requests, and how far their answers have been traced. Only a link reads it.
struct Mark {
  std::uint32_t connection = 0;
  std::uint32_t stage = 0;
  std::uint32_t position = 0;
};

class DirectPath {
 public:
  // A peer that is merely slow.
  /// A point behind every request sent so far.
  virtual Mark mark() = 0;
  /// Whether an answer to a request before `mark` can still come.
  virtual bool may_still_answer(Mark& mark) = 0;
  /// Wakes a peer that has not read what was sent. False if it is stopped, or will not wake.
  virtual bool rouse() { return true; }
  /// The requests for the queue pair `peer` in this range of PSNs must not arrive any more.
  virtual void withdraw(wire::Qpn /*peer*/, wire::Psn /*first*/, wire::Psn /*end*/) {}

  // Its memory.
  virtual void offer(const Lease& /*lease*/) {}
  // The link learns from what it chooses, so each of these two is asked once for an access.
  /// Whether a lease covers the access, and using it is better than sending packets.
  virtual bool chooses_lease(const LeasedAccess& /*access*/) { return false; }
  /// Whether it is so much better that the access should wait for the requests before it.
  virtual bool chooses_to_wait_for_lease(const LeasedAccess& /*access*/) { return false; }
  /// Does the first part of the access, which `local` covers. False if it must go by packets.
  virtual bool use_lease(const LeasedAccess& /*access*/, const Segments& /*local*/) {
    return false;
  }
  /// Returns once the peer cannot reach memory through these grants of our QP `owner`.
  virtual void recall(wire::Qpn /*owner*/, Recall /*what*/) {}

 protected:
  ~DirectPath() = default;
};

}  // namespace weft::transport
