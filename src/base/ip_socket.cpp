#include "base/ip_socket.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/kernel.hpp"

namespace weft::ip_socket {

// Without flags in the type, librspreload would answer with an rsocket, which needs the adapter.
Result<Descriptor> open(int family, int type) {
  return Descriptor::adopt(kernel::socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

Status bind(const Descriptor& socket, const SocketAddress& address) {
  sockaddr_storage storage{};
  const socklen_t length = address.store(storage);
  if (::bind(socket.number(), reinterpret_cast<sockaddr*>(&storage), length) != 0)
    return fail_with_errno();
  return {};
}

// Not through libc, where it is a cancellation point.
Status connect(const Descriptor& socket, const SocketAddress& address) {
  sockaddr_storage storage{};
  const socklen_t length = address.store(storage);
  if (syscall(SYS_connect, socket.number(), &storage, length) != 0) return fail_with_errno();
  return {};
}

Status send_to(const Descriptor& socket, const SocketAddress& address,
               std::span<const std::byte> datagram) {
  sockaddr_storage storage{};
  const socklen_t length = address.store(storage);
  if (syscall(SYS_sendto, socket.number(), datagram.data(), datagram.size(), 0, &storage, length) <
      0)
    return fail_with_errno();
  return {};
}

Result<SocketAddress> local_address(const Descriptor& socket) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  if (getsockname(socket.number(), reinterpret_cast<sockaddr*>(&storage), &length) != 0)
    return fail_with_errno();
  return *SocketAddress::from(reinterpret_cast<sockaddr*>(&storage));
}

void leave_by(const Descriptor& socket, int family, std::uint32_t interface_index) {
  const bool v4 = family == AF_INET;
  set(socket, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_UNICAST_IF : IPV6_UNICAST_IF,
      htonl(interface_index));
}

Result<int> get(const Descriptor& socket, int level, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  if (getsockopt(socket.number(), level, name, &value, &size) != 0) return fail_with_errno();
  return value;
}

}  // namespace weft::ip_socket
