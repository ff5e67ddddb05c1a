// `socket` and the sending calls, for NETLINK_RDMA.
//
// The program gets a socket of NETLINK_USERSOCK in its place, on which anyone may send. What it
// sends to the kernel is answered here, by sending to that same socket. So every other call on it
// is the real one.
#include <linux/netlink.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/sysfs/interpose.hpp"
#include "abi/sysfs/netlink.hpp"

namespace weft::abi::sysfs {
namespace {

constinit std::atomic<bool> any_netlink_socket{false};

bool is_for_the_kernel(int socket, const void* address, socklen_t length) {
  if (!any_netlink_socket.load(std::memory_order_relaxed)) [[likely]] {
    return false;
  }
  if (address != nullptr && length != 0) {
    const auto* const name = static_cast<const sockaddr_nl*>(address);
    if (length < sizeof *name || name->nl_family != AF_NETLINK || name->nl_pid != 0) return false;
  }
  const KeepErrno keep;
  const auto option = [&](int name) {
    int value = -1;
    socklen_t size = sizeof value;
    syscall(SYS_getsockopt, socket, SOL_SOCKET, name, &value, &size);
    return value;
  };
  return option(SO_PROTOCOL) == NETLINK_USERSOCK && option(SO_DOMAIN) == AF_NETLINK;
}

ssize_t serve_netlink(int socket, std::span<const iovec> parts) noexcept try {
  std::string requests;
  for (const iovec& part : parts) requests.append(static_cast<char*>(part.iov_base), part.iov_len);
  const auto facts = current_facts();
  if (!facts) return failing<ssize_t>(ECONNREFUSED);

  sockaddr_nl own{.nl_family = AF_NETLINK};
  socklen_t size = sizeof own;
  syscall(SYS_getsockname, socket, &own, &size);
  if (own.nl_pid == 0 && (syscall(SYS_bind, socket, &own, size) != 0 ||
                          syscall(SYS_getsockname, socket, &own, &size) != 0))
    return -1;
  own.nl_groups = 0;
  for (const std::string& reply : answer_netlink(requests, own.nl_pid, *facts)) {
    if (syscall(SYS_sendto, socket, reply.data(), reply.size(), MSG_DONTWAIT, &own, size) < 0)
      return -1;
  }
  return static_cast<ssize_t>(requests.size());
} catch (const std::exception&) {
  return failing<ssize_t>(ENOMEM);
}

ssize_t serve_netlink(int socket, const void* bytes, std::size_t size) {
  return serve_netlink(socket, std::array{iovec{const_cast<void*>(bytes), size}});
}

}  // namespace

WEFT_INTERPOSE(int, socket, int family, int type, int protocol) {
  if (family == AF_NETLINK && protocol == NETLINK_RDMA) {
    any_netlink_socket = true;
    protocol = NETLINK_USERSOCK;
  }
  return WEFT_NEXT(socket)(family, type, protocol);
}

WEFT_INTERPOSE(ssize_t, send, int socket, const void* bytes, std::size_t size, int flags) {
  if (is_for_the_kernel(socket, nullptr, 0)) return serve_netlink(socket, bytes, size);
  return WEFT_NEXT(send)(socket, bytes, size, flags);
}

WEFT_INTERPOSE(ssize_t, sendto, int socket, const void* bytes, std::size_t size, int flags,
               const sockaddr* address, socklen_t length) {
  if (is_for_the_kernel(socket, address, length)) return serve_netlink(socket, bytes, size);
  return WEFT_NEXT(sendto)(socket, bytes, size, flags, address, length);
}

WEFT_INTERPOSE(ssize_t, sendmsg, int socket, const msghdr* message, int flags) {
  if (any_netlink_socket && message != nullptr &&
      is_for_the_kernel(socket, message->msg_name, message->msg_namelen))
    return serve_netlink(socket, {message->msg_iov, message->msg_iovlen});
  return WEFT_NEXT(sendmsg)(socket, message, flags);
}

}  // namespace weft::abi::sysfs
