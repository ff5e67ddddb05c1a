// One engine's link under iWARP: a TCP connection for each queue pair.
#pragma once

#include <unordered_set>

#include "link/host.hpp"
#include "link/tcp/bursts.hpp"
#include "link/tcp/farewells.hpp"
#include "transport/iwarp/endpoint.hpp"

namespace weft::link::tcp {

/// The connections are in an epoll set of their own, which pollers read, and which the progress
/// thread watches as one descriptor while nobody polls.
class Link : Pinned {
 public:
  /// `farewells` is the control path's. The reactor reports the sockets as `caller`.
  Link(Host& host, Farewells& farewells, std::uint32_t caller);

  Host& host() const { return host_; }
  /// Makes what all connections share, if that has not been done.
  Status open();

  // These two need an open link.
  /// Takes a socket that is past its MPA frames.
  Result<std::unique_ptr<transport::iwarp::Stream>> adopt(Descriptor socket);
  transport::iwarp::Workspace& workspace() { return *workspace_; }

  /// Gives the number of connections on which something happened, or `long_look`.
  std::size_t take_in(Taker taker) { return connections_.empty() ? 0 : take_in_now(taker); }
  /// Takes in what has arrived by now.
  void catch_up();
  void announce(Attention attention);
  /// Writes what has been held back. True if a peer is still to get something.
  bool hurry();

 private:
  class Connection;

  [[gnu::noinline]] std::size_t take_in_now(Taker taker);
  std::size_t give_turns(Taker taker);
  std::size_t read(Connection& connection, bool& one_sided);
  void adjust();

  Host& host_;
  std::unordered_set<Connection*> connections_;
  /// The one that was read last. Asking it first saves a system call.
  Connection* favourite_ = nullptr;
  std::uint32_t streak_ = 0;
  std::uint32_t looks_ = 0;
  std::size_t moved_ = 0;  // bytes, since the last look that moved any
  std::uint32_t awaiting_room_ = 0;
  Attention attention_ = Attention::asleep;
  Bursts bursts_;
  TaskList turns_;
  std::unique_ptr<transport::iwarp::Workspace> workspace_;
  Farewells& farewells_;
  Descriptor epoll_;
  Reactor::Waker watch_;
};

}  // namespace weft::link::tcp
