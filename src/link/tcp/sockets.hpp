// TCP sockets. No call waits, raises SIGPIPE or is a cancellation point.
#pragma once

#include <sys/uio.h>

#include <span>

#include "base/ip_socket.hpp"

namespace weft::link::tcp {

/// Holds an address as rdma_cm does: closed connections do not stand in its way, and unless it is
/// `shareable`, no other socket can have it.
Result<Descriptor> open_bound(const SocketAddress& address, bool only_family, bool shareable);
Status start_listening(const Descriptor& socket);
/// The outcome shows once the socket is writable.
Status start_connecting(const Descriptor& socket, const SocketAddress& remote);

struct Caller {
  Descriptor socket;
  SocketAddress local;
  SocketAddress remote;
};
Result<Caller> accept_caller(const Descriptor& listener);

bool peer_has_closed(const Descriptor& socket);
void set_type_of_service(const Descriptor& socket, std::uint8_t type_of_service);

// As a Stream's read and write.
Result<std::size_t> receive(const Descriptor& socket, std::span<const iovec> pieces);
Result<std::size_t> send(const Descriptor& socket, std::span<const iovec> pieces);
Result<std::size_t> send(const Descriptor& socket, std::span<const std::byte> bytes);

/// Throws away what has arrived, and counts it. Fails once the peer has closed or failed.
Result<std::size_t> discard_input(const Descriptor& socket);
/// Whether the peer has yet to acknowledge something.
bool has_output_under_way(const Descriptor& socket);

}  // namespace weft::link::tcp
