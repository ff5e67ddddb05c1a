// What UDP and TCP sockets have in common.
#pragma once

#include <span>

#include "base/descriptor.hpp"
#include "base/ip_address.hpp"

namespace weft::ip_socket {

/// It never blocks.
Result<Descriptor> open(int family, int type);
Status bind(const Descriptor& socket, const SocketAddress& address);
Status connect(const Descriptor& socket, const SocketAddress& address);
Status send_to(const Descriptor& socket, const SocketAddress& address,
               std::span<const std::byte> datagram);
Result<SocketAddress> local_address(const Descriptor& socket);

template <class T>
bool set(const Descriptor& socket, int level, int name, const T& value) {
  return setsockopt(socket.number(), level, name, &value, sizeof value) == 0;
}
/// What it sends without being connected leaves by that interface. 0 leaves it to the routes.
void leave_by(const Descriptor& socket, int family, std::uint32_t interface_index);
/// An option that is an int.
Result<int> get(const Descriptor& socket, int level, int name);

}  // namespace weft::ip_socket
