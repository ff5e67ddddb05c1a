// The C interface of <rdma/rsocket.h>: check the arguments, call, translate the error.
#include <fcntl.h>
#include <rdma/rsocket.h>

#include <climits>
#include <cstdarg>

#include "rsocket/datagram_socket.hpp"
#include "rsocket/epoll.hpp"
#include "rsocket/numbers.hpp"
#include "rsocket/poll.hpp"
#include "rsocket/stream_socket.hpp"
#include "rsocket/table.hpp"

#define WEFT_EXPORT extern "C" __attribute__((visibility("default")))

namespace weft::rs {
namespace {

/// Gives the body's value, or -1 and errno. Not noexcept: a cancelled thread unwinds through it.
template <class Body>
long translated(Body body) try {
  const auto outcome = body();
  if (!outcome) {
    errno = outcome.error().value;
    return -1;
  }
  if constexpr (std::is_same_v<decltype(body()), Status>) {
    return 0;
  } else {
    return static_cast<long>(*outcome);
  }
} catch (const std::exception&) {
  errno = ENOMEM;
  return -1;
}

template <class Kind = Socket, class Body>
long with(int number, Body body) {
  return translated([&]() -> std::invoke_result_t<Body, Kind&> {
    const std::shared_ptr<Socket> socket = table::find(number);
    if (!socket) return fail(EBADF);
    auto* const kind = dynamic_cast<Kind*>(socket.get());
    if (kind == nullptr) return fail(EOPNOTSUPP);
    return body(*kind);
  });
}

Result<std::shared_ptr<Socket>> make_socket(int family, int type) {
  WEFT_TRY(service, Service::get());
  if (type == SOCK_STREAM) return {Socket::make<StreamSocket>(*service, family)};
  const auto socket = Socket::make<DatagramSocket>(*service, family);
  WEFT_CHECK(socket->open());
  return {socket};
}

Result<Address> address_for(const Socket& socket, const sockaddr* address, socklen_t length) {
  WEFT_TRY(parsed, Address::from(address, length));
  if (socket.family() == AF_INET && address->sa_family != AF_INET) return fail(EAFNOSUPPORT);
  return parsed;
}

/// librspreload asks for the length alone, with no buffer.
Status store(const Socket& socket, const Result<Address>& address, void* into, socklen_t* length) {
  if (!address) return fail(address.error());
  if (length == nullptr || (into == nullptr && *length != 0)) return fail(EFAULT);
  const Address::Native native = address->native(socket.family());
  if (into != nullptr) std::memcpy(into, &native.storage, std::min(*length, native.length));
  *length = native.length;
  return {};
}

Result<Cursor> cursor_for(const iovec* parts, std::size_t count) {
  if (count > IOV_MAX) return fail(EINVAL);
  if (parts == nullptr && count != 0) return fail(EFAULT);
  std::size_t total = 0;
  for (const iovec& part : std::span(parts, count)) {
    if (part.iov_len > SSIZE_MAX - total) return fail(EINVAL);
    if (part.iov_base == nullptr && part.iov_len != 0) return fail(EFAULT);
    total += part.iov_len;
  }
  return Cursor({parts, count});
}

template <class Byte, class Void>
Result<std::span<Byte>> bytes_at(Void* start, std::size_t length) {
  if (start == nullptr && length != 0) return fail(EFAULT);
  return std::span(static_cast<Byte*>(start), length);
}

Deadline deadline_in(int milliseconds) {
  if (milliseconds == 0) return Instant{};
  return milliseconds < 0 ? Deadline{} : Clock::now() + std::chrono::milliseconds{milliseconds};
}

}  // namespace

WEFT_EXPORT int rsocket(int domain, int type_and_flags, int protocol) {
  const int type = type_and_flags & ~(SOCK_CLOEXEC | SOCK_NONBLOCK);
  const int usual_protocol = type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP;
  if ((domain != AF_INET && domain != AF_INET6) || (type != SOCK_STREAM && type != SOCK_DGRAM) ||
      (protocol != 0 && protocol != usual_protocol)) {
    errno = EOPNOTSUPP;
    return -1;
  }
  const NoCancel guard;
  return translated([&]() -> Result<int> {
    WEFT_TRY(number, reserve_number());
    WEFT_TRY(socket, make_socket(domain, type));
    socket->set_blocking((type_and_flags & SOCK_NONBLOCK) == 0);
    return table::add(std::move(number), std::move(socket));
  });
}

WEFT_EXPORT int rbind(int number, const sockaddr* address, socklen_t length) {
  return with(number, [&](Socket& socket) -> Status {
    WEFT_TRY(local, address_for(socket, address, length));
    return socket.bind(local);
  });
}

WEFT_EXPORT int rlisten(int number, int backlog) {
  return with<StreamSocket>(number, [&](StreamSocket& socket) { return socket.listen(backlog); });
}

WEFT_EXPORT int raccept(int number, sockaddr* address, socklen_t* length) {
  pthread_testcancel();
  return with<StreamSocket>(number, [&](StreamSocket& listener) -> Result<int> {
    if (address != nullptr && length == nullptr) return fail(EFAULT);
    WEFT_TRY(reserved, reserve_number());
    WEFT_TRY(socket, listener.accept());
    if (address != nullptr) (void)store(*socket, socket->peer_address(), address, length);
    return table::add(std::move(reserved), std::move(socket));
  });
}

WEFT_EXPORT int rconnect(int number, const sockaddr* address, socklen_t length) {
  return with(number, [&](Socket& socket) -> Status {
    WEFT_TRY(remote, address_for(socket, address, length));
    return socket.connect(remote);
  });
}

WEFT_EXPORT int rshutdown(int number, int how) {
  return with(number, [&](Socket& socket) -> Status {
    if (how != SHUT_RD && how != SHUT_WR && how != SHUT_RDWR) return fail(EINVAL);
    return socket.shutdown(how != SHUT_WR, how != SHUT_RD);
  });
}

WEFT_EXPORT int rclose(int number) {
  const NoCancel guard;
  return translated([&]() -> Status {
    const Result<std::shared_ptr<Socket>> socket = table::remove(number);
    if (!socket) return epoll::close(number);
    if (*socket) (*socket)->close();
    return {};
  });
}

WEFT_EXPORT ssize_t rrecvmsg(int number, msghdr* message, int flags) {
  pthread_testcancel();
  return with(number, [&](Socket& socket) -> Result<std::size_t> {
    if (message == nullptr) return fail(EFAULT);
    WEFT_TRY(into, cursor_for(message->msg_iov, message->msg_iovlen));
    WEFT_TRY(received, socket.receive(into, flags));
    message->msg_flags = received.truncated ? MSG_TRUNC : 0;
    message->msg_controllen = 0;
    if (message->msg_name != nullptr && received.source) {
      (void)store(socket, *received.source, message->msg_name, &message->msg_namelen);
    } else {
      message->msg_namelen = 0;
    }
    return received.length;
  });
}

WEFT_EXPORT ssize_t rrecvfrom(int number, void* buffer, size_t size, int flags, sockaddr* address,
                              socklen_t* length) {
  iovec part{buffer, size};
  const bool named = address != nullptr && length != nullptr;
  msghdr message{named ? address : nullptr, named ? *length : 0, &part, 1};
  const ssize_t count = rrecvmsg(number, &message, flags);
  if (named && count >= 0) *length = message.msg_namelen;
  return count;
}

WEFT_EXPORT ssize_t rrecv(int number, void* buffer, size_t size, int flags) {
  return rrecvfrom(number, buffer, size, flags, nullptr, nullptr);
}

WEFT_EXPORT ssize_t rread(int number, void* buffer, size_t size) {
  return rrecv(number, buffer, size, 0);
}

WEFT_EXPORT ssize_t rreadv(int number, const iovec* parts, int count) {
  msghdr message{.msg_iov = const_cast<iovec*>(parts), .msg_iovlen = static_cast<size_t>(count)};
  return rrecvmsg(number, &message, 0);
}

WEFT_EXPORT ssize_t rsendmsg(int number, const msghdr* message, int flags) {
  pthread_testcancel();
  return with(number, [&](Socket& socket) -> Result<std::size_t> {
    if (message == nullptr) return fail(EFAULT);
    if (message->msg_control != nullptr && message->msg_controllen != 0) return fail(EOPNOTSUPP);
    WEFT_TRY(from, cursor_for(message->msg_iov, message->msg_iovlen));
    if (message->msg_name == nullptr || message->msg_namelen == 0)
      return socket.send(from, flags, std::nullopt);
    WEFT_TRY(to,
             address_for(socket, static_cast<sockaddr*>(message->msg_name), message->msg_namelen));
    return socket.send(from, flags, to);
  });
}

WEFT_EXPORT ssize_t rsendto(int number, const void* buffer, size_t size, int flags,
                            const sockaddr* address, socklen_t length) {
  iovec part{const_cast<void*>(buffer), size};
  const msghdr message{const_cast<sockaddr*>(address), length, &part, 1};
  return rsendmsg(number, &message, flags);
}

WEFT_EXPORT ssize_t rsend(int number, const void* buffer, size_t size, int flags) {
  return rsendto(number, buffer, size, flags, nullptr, 0);
}

WEFT_EXPORT ssize_t rwrite(int number, const void* buffer, size_t size) {
  return rsend(number, buffer, size, 0);
}

WEFT_EXPORT ssize_t rwritev(int number, const iovec* parts, int count) {
  const msghdr message{.msg_iov = const_cast<iovec*>(parts),
                       .msg_iovlen = static_cast<size_t>(count)};
  return rsendmsg(number, &message, 0);
}

WEFT_EXPORT int rpoll(pollfd* entries, nfds_t count, int timeout) {
  pthread_testcancel();
  return translated([&]() -> Result<int> {
    if (entries == nullptr && count != 0) return fail(EFAULT);
    return poll({entries, count}, deadline_in(timeout));
  });
}

WEFT_EXPORT int repoll_create(int flags) {
  return translated([&] { return epoll::create((flags & EPOLL_CLOEXEC) != 0); });
}

WEFT_EXPORT int repoll_ctl(int set, int operation, int number, epoll_event* event) {
  return translated([&] { return epoll::control(set, operation, number, event); });
}

WEFT_EXPORT int repoll_wait(int set, epoll_event* events, int most, int timeout) {
  pthread_testcancel();
  return translated([&]() -> Result<int> {
    if (most <= 0) return fail(EINVAL);
    if (events == nullptr) return fail(EFAULT);
    return epoll::wait(set, std::span(events, most), deadline_in(timeout));
  });
}

WEFT_EXPORT int rselect(int count, fd_set* reading, fd_set* writing, fd_set* urgent,
                        timeval* timeout) {
  pthread_testcancel();
  return translated([&] { return rs::select(count, reading, writing, urgent, timeout); });
}

WEFT_EXPORT int rgetpeername(int number, sockaddr* address, socklen_t* length) {
  return with(number, [&](Socket& socket) {
    return store(socket, socket.peer_address(), address, length);
  });
}

WEFT_EXPORT int rgetsockname(int number, sockaddr* address, socklen_t* length) {
  return with(number, [&](Socket& socket) {
    return store(socket, socket.local_address(), address, length);
  });
}

WEFT_EXPORT int rsetsockopt(int number, int level, int name, const void* value, socklen_t length) {
  return with(number, [&](Socket& socket) -> Status {
    WEFT_TRY(bytes, bytes_at<const std::byte>(value, length));
    return socket.set_option(level, name, bytes);
  });
}

WEFT_EXPORT int rgetsockopt(int number, int level, int name, void* value, socklen_t* length) {
  return with(number, [&](Socket& socket) -> Status {
    if (length == nullptr) return fail(EFAULT);
    WEFT_TRY(bytes, bytes_at<std::byte>(value, *length));
    WEFT_TRY(stored, socket.get_option(level, name, bytes));
    *length = stored;
    return {};
  });
}

WEFT_EXPORT int rfcntl(int number, int command, ...) {
  va_list arguments;
  va_start(arguments, command);
  const int value = command == F_SETFL || command == F_SETFD ? va_arg(arguments, int) : 0;
  va_end(arguments);
  if (!table::find(number) && epoll::is_set(number)) {
    if (command == F_GETFD || command == F_SETFD || command == F_GETFL || command == F_SETFL)
      return static_cast<int>(syscall(SYS_fcntl, number, command, value));
    return translated([] { return Status(fail(EOPNOTSUPP)); });
  }
  return with(number, [&](Socket& socket) -> Result<int> {
    if (command == F_GETFL) return O_RDWR | (socket.blocking() ? 0 : O_NONBLOCK);
    // No rsocket outlives an exec, whatever the program asks.
    if (command == F_GETFD) return FD_CLOEXEC;
    if (command == F_SETFD) return 0;
    if (command != F_SETFL || (value & O_ASYNC) != 0) return fail(EOPNOTSUPP);
    socket.set_blocking((value & O_NONBLOCK) == 0);
    return 0;
  });
}

WEFT_EXPORT off_t riomap(int number, void* buffer, size_t size, int protection, int /*flags*/,
                         off_t offset) {
  return with<StreamSocket>(number, [&](StreamSocket& socket) -> Result<off_t> {
    if ((protection & ~PROT_WRITE) != 0 || size == 0 || size > UINT32_MAX || offset < -1)
      return fail(EINVAL);
    WEFT_TRY(bytes, bytes_at<std::byte>(buffer, size));
    const off_t start = offset == -1 ? reinterpret_cast<off_t>(buffer) : offset;
    WEFT_CHECK(socket.map(bytes, protection == PROT_WRITE, start));
    return start;
  });
}

WEFT_EXPORT int riounmap(int number, void* buffer, size_t size) {
  return with<StreamSocket>(number, [&](StreamSocket& socket) -> Status {
    WEFT_TRY(bytes, bytes_at<std::byte>(buffer, size));
    return socket.unmap(bytes);
  });
}

WEFT_EXPORT size_t riowrite(int number, const void* buffer, size_t size, off_t offset, int flags) {
  pthread_testcancel();
  return with<StreamSocket>(number, [&](StreamSocket& socket) -> Result<std::size_t> {
    const iovec part{const_cast<void*>(buffer), size};
    WEFT_TRY(from, cursor_for(&part, 1));
    return socket.write_mapped(from, offset, flags);
  });
}

}  // namespace weft::rs
