// Reliable Datagram Sockets: messages between any two ports arrive once and in order, over one
// connection for each pair of hosts, which is opened and reopened as needed.
//
// An Address here holds a host's IP address and an RDS port. A host and its sockets belong to one
// thread at a time. They start no thread, so messages move only during their calls.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "weft/address.hpp"
#include "weft/deadline.hpp"
#include "weft/rds/wire.hpp"

namespace weft::rds {

class Node;

struct Datagram {
  Address from;
  std::vector<std::byte> payload;
};

/// In bytes. Each message counts for 128 more than its length.
struct SocketOptions {
  /// For messages that have not been acknowledged. A larger message goes alone.
  std::size_t send_buffer = 256 << 10;
  /// Above this the port is congested, and its senders must wait until half of it is free. What
  /// they have already queued still arrives.
  std::size_t receive_buffer = 256 << 10;
};

/// A port. Destroying it drops the messages that it holds and those still unacknowledged.
class Socket {
 public:
  Socket(Socket&&) noexcept = default;
  ~Socket();

  /// Copies the message. Port 0 of any host answers with an empty message, and a port that nobody
  /// has bound drops it. EAGAIN: too much is unacknowledged. ENOBUFS: that port is congested.
  /// Try either again after Host::dispatch.
  Status try_send(const Address& to, Bytes payload);
  std::optional<Datagram> try_receive();

  /// These block, serving the whole host meanwhile, and fail with ETIMEDOUT at the deadline.
  Status send(const Address& to, Bytes payload, Deadline deadline = {});
  Result<Datagram> receive(Deadline deadline = {});
  /// Waits until all that has been sent is acknowledged.
  Status flush(Deadline deadline = {});

  Address address() const;
  /// What counts against the send buffer, and against the receive buffer.
  std::size_t unacknowledged() const;
  std::size_t unread() const;

 private:
  friend class Host;
  Socket(std::shared_ptr<Node> node, Port port) : node_(std::move(node)), port_(port) {}

  std::shared_ptr<Node> node_;
  Port port_;
};

/// The RDS service of one local address, which only one process can have. Its sockets keep it
/// alive.
class Host {
 public:
  static Result<Host> open(const Address& local);

  /// With 0 it picks a free port at random. Port 1 is reserved.
  Result<Socket> bind(Port port = 0, SocketOptions options = {});

  /// For an event loop: when `fd()` is readable call `dispatch`, which does not block, and then
  /// try the sockets.
  int fd() const;
  Status dispatch();

  /// Why the last connection or attempt to reach `peer` ended, unless messages have passed since.
  Status health(const Address& peer) const;
  /// Breaks the connection with `peer`, as a fault would. No message is lost.
  void disconnect(const Address& peer);
  /// Sees the last acknowledgements off and ends the connections. Call it before exiting.
  Status close(Deadline deadline = std::chrono::seconds(2));

 private:
  explicit Host(std::shared_ptr<Node> node) : node_(std::move(node)) {}

  std::shared_ptr<Node> node_;
};

}  // namespace weft::rds
