// Non-blocking Unix sockets with abstract names. The kernel frees such a name on any exit, which
// is what lets processes claim things without a daemon.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "base/descriptor.hpp"

namespace weft::unix_socket {

Result<Descriptor> open(int type);
/// EADDRINUSE if another socket of this type has the name.
Result<Descriptor> claim(int type, std::string_view name);
/// Claims the name for a socket that takes SOCK_SEQPACKET connections.
Result<Descriptor> listen(std::string_view name);
/// Two SOCK_SEQPACKET sockets that are connected to each other.
Result<std::array<Descriptor, 2>> pair();
/// ECONNREFUSED if nobody has the name. A datagram socket can be pointed at one name after
/// another, which tests for a claim without disturbing its owner.
Status connect(const Descriptor& socket, std::string_view name);
Result<Descriptor> accept(const Descriptor& listener);
Result<ucred> credentials(const Descriptor& socket);

Status send(const Descriptor& socket, std::span<const std::byte> message,
            std::span<const int> descriptors = {});
Status send_to(const Descriptor& socket, std::string_view name, std::span<const std::byte> message);

struct Received {
  std::size_t size = 0;  // zero once the other end has closed
  std::vector<Descriptor> descriptors;
};
/// EAGAIN when nothing waits. EMFILE when descriptors were lost on the way in.
Result<Received> receive(const Descriptor& socket, std::span<std::byte> into, int flags = 0);

template <class T>
std::span<const std::byte> bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}
template <class T>
std::span<std::byte> writable_bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

/// Whether the other end has been closed, whatever is left to read.
bool is_hung_up(const Descriptor& socket);

}  // namespace weft::unix_socket
