// The TCP ports from which a bridge sends the calls of its RDMA clients.
//
// A server knows a call that comes again only if it comes from the same address and port. An RDMA
// client has a new port on each connection, so the bridge has to find the earlier one.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "protocols/rpcrdma/rpc.hpp"

namespace weft::rpcrdma {

class SourcePort;

/// What the sessions of one bridge share. It must outlive them.
class PortTable {
  friend class SourcePort;

  struct Origin {
    std::uint16_t port = 0;
    /// The number of times that sessions, past and present, list the call.
    std::uint32_t mentions = 0;
  };

  void forget(std::uint64_t call);

  std::unordered_map<std::uint16_t, SourcePort*> holders_;
  std::vector<SourcePort*> waiters_;
  /// By the fingerprints of calls whose replies a client may lack.
  std::unordered_map<std::uint64_t, Origin> origins_;
  /// Those of the sessions that ended last.
  std::deque<std::vector<std::uint64_t>> departed_;
};

/// The port of one session's connection to the server. It does no I/O of its own.
///
/// It begins as the first that is free from one that depends on the client alone, and so survives
/// a restart of the bridge. When a call comes that was sent from another port before, the session
/// moves there. A session gives a port up only once its own calls there have been answered.
class SourcePort {
 public:
  /// Ports lie above Linux's ephemeral ones, where no other connection takes them by chance.
  static constexpr std::uint16_t first = 61000;
  static constexpr std::uint32_t count = 65536 - first;

  struct Actions {
    /// Fails with EADDRINUSE if something else has the port.
    std::function<Status(std::uint16_t port)> connect;
    /// Must leave the port free at once.
    std::function<void()> close;
    /// Asks for `settle`, and for another `admit` of what was held back, but not from within.
    std::function<void()> wake;
  };

  /// `client` is the same for all connections over which one client may send a call.
  SourcePort(PortTable& table, std::uint64_t client, Actions actions)
      : table_(table), client_(client), actions_(std::move(actions)) {}
  SourcePort(SourcePort&&) = delete;
  ~SourcePort();

  /// Connects from a port that no other session has or waits for.
  Status open();
  bool is_open() const { return port_.has_value(); }
  /// Says whether the call may be written now. If not, offer it again after a reply or `wake`.
  Result<bool> admit(Bytes call);
  /// For a call that has its reply, or will not be written after all.
  void finish(std::uint32_t xid);
  bool has_unanswered() const { return !unanswered_.empty(); }
  /// Closes the connection if it is idle and another session waits for its port.
  void settle();

 private:
  struct Call {
    std::uint32_t xid;
    std::optional<std::uint64_t> fingerprint;
  };

  Status take(std::uint16_t port);
  Result<bool> move_to(std::uint16_t port);
  void leave();
  bool is_awaited(std::uint16_t port) const;

  PortTable& table_;
  std::uint64_t client_;
  Actions actions_;
  std::optional<std::uint16_t> port_;
  /// Meaningful while it is among the table's waiters.
  std::uint16_t awaited_ = 0;
  std::vector<Call> unanswered_;
  std::deque<std::uint64_t> answered_;
};

}  // namespace weft::rpcrdma
