#include "link/tcp/sockets.hpp"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "transport/iwarp/stream.hpp"

namespace weft::link::tcp {
namespace {

using ip_socket::set;

// The flag counts when it is on both sockets. It must be on when a connection is made, so that the
// closed connection blocks nobody.
void allow_reuse(const Descriptor& socket, bool allowed) {
  set(socket, SOL_SOCKET, SO_REUSEADDR, allowed ? 1 : 0);
}

Result<std::size_t> moved(long count) {
  if (count >= 0) return static_cast<std::size_t>(count);
  if (errno == EAGAIN) return std::size_t{0};
  return fail_with_errno();
}

msghdr message_of(std::span<const iovec> pieces) {
  return {.msg_iov = const_cast<iovec*>(pieces.data()), .msg_iovlen = pieces.size()};
}

}  // namespace

Result<Descriptor> open_bound(const SocketAddress& address, bool only_family, bool shareable) {
  WEFT_TRY(socket, ip_socket::open(address.family(), SOCK_STREAM));
  if (address.family() == AF_INET6) set(socket, IPPROTO_IPV6, IPV6_V6ONLY, only_family ? 1 : 0);
  set(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  // A short queue stays in the cache. The socket is writable once half of this is free.
  set(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, static_cast<int>(2 * transport::iwarp::Stream::room));
  if (!shareable && ip_socket::bind(socket, address)) return std::move(socket);
  allow_reuse(socket, true);
  WEFT_CHECK(ip_socket::bind(socket, address));
  return std::move(socket);
}

Status start_listening(const Descriptor& socket) {
  // The kernel keeps callers until they speak, so that silent ones cost no descriptor.
  constexpr int seconds_kept = 10;
  set(socket, IPPROTO_TCP, TCP_DEFER_ACCEPT, seconds_kept);
  allow_reuse(socket, true);
  if (listen(socket.number(), INT_MAX) != 0) return fail_with_errno();
  return {};
}

Status start_connecting(const Descriptor& socket, const SocketAddress& remote) {
  allow_reuse(socket, true);
  const Status connected = ip_socket::connect(socket, remote);
  return !connected && connected.error().value == EINPROGRESS ? Status{} : connected;
}

Result<Caller> accept_caller(const Descriptor& listener) {
  sockaddr_storage remote{};
  socklen_t length = sizeof remote;
  WEFT_TRY(socket, Descriptor::adopt(syscall(SYS_accept4, listener.number(), &remote, &length,
                                             SOCK_NONBLOCK | SOCK_CLOEXEC)));
  WEFT_TRY(local, ip_socket::local_address(socket));
  return Caller{std::move(socket), local,
                *SocketAddress::from(reinterpret_cast<sockaddr*>(&remote))};
}

// A socket of either family may carry IPv4.
bool peer_has_closed(const Descriptor& socket) {
  pollfd entry{.fd = socket.number(), .events = POLLRDHUP};
  timespec no_wait{};
  return syscall(SYS_ppoll, &entry, 1, &no_wait, nullptr, 0) == 1;
}

void set_type_of_service(const Descriptor& socket, std::uint8_t type_of_service) {
  if (type_of_service == 0) return;
  set(socket, IPPROTO_IP, IP_TOS, int{type_of_service});
  set(socket, IPPROTO_IPV6, IPV6_TCLASS, int{type_of_service});
}

Result<std::size_t> receive(const Descriptor& socket, std::span<const iovec> pieces) {
  msghdr message = message_of(pieces);
  const long count = pieces.size() == 1 ? syscall(SYS_recvfrom, socket.number(), pieces[0].iov_base,
                                                  pieces[0].iov_len, 0, nullptr, nullptr)
                                        : syscall(SYS_recvmsg, socket.number(), &message, 0);
  if (count == 0) return fail(transport::iwarp::Stream::end_of_stream);
  return moved(count);
}

Result<std::size_t> send(const Descriptor& socket, std::span<const iovec> pieces) {
  if (pieces.size() == 1)
    return send(socket, {static_cast<const std::byte*>(pieces[0].iov_base), pieces[0].iov_len});
  const msghdr message = message_of(pieces);
  return moved(syscall(SYS_sendmsg, socket.number(), &message, MSG_NOSIGNAL));
}

Result<std::size_t> send(const Descriptor& socket, std::span<const std::byte> bytes) {
  return moved(
      syscall(SYS_sendto, socket.number(), bytes.data(), bytes.size(), MSG_NOSIGNAL, nullptr, 0));
}

Result<std::size_t> discard_input(const Descriptor& socket) {
  constexpr std::size_t most = 16 << 20;
  const long count =
      syscall(SYS_recvfrom, socket.number(), nullptr, most, MSG_TRUNC, nullptr, nullptr);
  if (count == 0) return fail(transport::iwarp::Stream::end_of_stream);
  return moved(count);
}

bool has_output_under_way(const Descriptor& socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  int bytes = 0;
  return ioctl(socket.number(), SIOCOUTQ, &bytes) == 0 && bytes > 0 &&
         getsockopt(socket.number(), IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
         info.tcpi_state != TCP_CLOSE;
}

}  // namespace weft::link::tcp
