// What the InfiniBand transport needs from a link, and what a link hands to it.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/result.hpp"
#include "base/segments.hpp"
#include "base/task.hpp"
#include "base/timers.hpp"
#include "transport/direct_path.hpp"
#include "transport/payload.hpp"
#include "wire/run.hpp"

namespace weft::transport {

class Courier;
class Lane;

/// Why a request got no answer. A link that can tell the sender does, for its explanation.
enum class Drop : std::uint8_t {
  none,
  no_such_qp,
  not_ready,
  in_error,
  wrong_type,
  wrong_address,
  by_fault
};

/// Takes the runs that links receive. It never waits.
class Sink {
 public:
  /// `route` comes with every packet from a network, with every UD run, and with the requests of a
  /// process whose ports differ.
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

/// The longest that a control verb waits for a peer which seems to be answering.
inline constexpr Duration longest_settling = std::chrono::seconds{1};

/// What it takes to answer for a reliable queue pair.
struct Standing {
  wire::Service service;
  wire::Qpn own_qp;
  wire::Qpn peer_qp;
  wire::Psn expected;
  bool is_patient;  // its rnr_retry is endless
};

/// The way to one peer.
class Path : Pinned {
 public:
  struct Nature {
    /// Whether packets get lost in the ordinary way of things, so that a sender must pace itself.
    bool lossy = false;
    DirectPath* direct = nullptr;
    /// Null unless the short path is open.
    Lane* lane = nullptr;
  };

  explicit Path(Nature nature) : nature_(nature) {}
  virtual ~Path() = default;
  const Nature& nature() const { return nature_; }

  /// Sends as much of `run` as fits. Responses never wait behind requests.
  virtual Sent send(const wire::Run& run, const Segments& payload, Task& retry) = 0;
  /// Runs `retry` soon, once the others who wait have had a turn.
  virtual void yield(bool responses, Task& retry) = 0;
  /// Why nothing has come back from the queue pair `peer`, as far as the link knows.
  virtual std::string explain_silence(wire::Qpn peer) = 0;
  /// A queue pair has begun to use the path, or has stopped.
  virtual void count_users(int /*change*/) {}
  /// Lets the link answer for its user while the process cannot. Needs the control lock.
  virtual void deputize(const Standing& /*standing*/) {}

 protected:
  Nature nature_;
};

/// Chooses the link for each peer of one engine.
class Network {
 public:
  virtual Result<std::shared_ptr<Path>> connect(const wire::Route& route, wire::Qpn own,
                                                wire::Qpn peer) = 0;
  virtual Sent send_datagram(const wire::Route& route, const wire::Run& run,
                             const Segments& payload, Task& retry) = 0;
  /// Null if no other process can be part of an XRC domain.
  virtual Courier* courier() { return nullptr; }

 protected:
  ~Network() = default;
};

}  // namespace weft::transport
