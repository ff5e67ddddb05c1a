#include "base/unix_socket.hpp"

#include <poll.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/kernel.hpp"
#include "base/no_cancel.hpp"

namespace weft::unix_socket {
namespace {

constexpr std::size_t most_descriptors = 253;  // the kernel's limit for one message

struct Name {
  explicit Name(std::string_view name) {
    name = name.substr(0, sizeof address.sun_path - 1);
    std::copy(name.begin(), name.end(), &address.sun_path[1]);
    length = offsetof(sockaddr_un, sun_path) + 1 + name.size();
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t length;
};

struct Control {
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(most_descriptors * sizeof(int))> bytes;
};

Status status_of(ssize_t outcome) {
  if (outcome < 0) return fail_with_errno();
  return {};
}

}  // namespace

Result<Descriptor> open(int type) {
  return Descriptor::adopt(kernel::socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

Result<Descriptor> claim(int type, std::string_view name) {
  WEFT_TRY(socket, open(type));
  const Name address(name);
  WEFT_CHECK(status_of(bind(socket.number(), address.get(), address.length)));
  return std::move(socket);
}

Result<Descriptor> listen(std::string_view name) {
  WEFT_TRY(socket, claim(SOCK_SEQPACKET, name));
  WEFT_CHECK(status_of(::listen(socket.number(), SOMAXCONN)));
  return std::move(socket);
}

Result<std::array<Descriptor, 2>> pair() {
  std::array<int, 2> ends{};
  WEFT_CHECK(status_of(
      socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data())));
  Result<Descriptor> first = Descriptor::adopt(ends[0]);
  WEFT_TRY(second, Descriptor::adopt(ends[1]));
  WEFT_CHECK(first);
  return std::array{std::move(*first), std::move(second)};
}

Status connect(const Descriptor& socket, std::string_view name) {
  const NoCancel guard;
  const Name address(name);
  return status_of(::connect(socket.number(), address.get(), address.length));
}

Result<Descriptor> accept(const Descriptor& listener) {
  return Descriptor::adopt(
      syscall(SYS_accept4, listener.number(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

Result<ucred> credentials(const Descriptor& socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  WEFT_CHECK(status_of(getsockopt(socket.number(), SOL_SOCKET, SO_PEERCRED, &peer, &length)));
  return peer;
}

Status send(const Descriptor& socket, std::span<const std::byte> message,
            std::span<const int> descriptors) {
  const NoCancel guard;
  iovec data{const_cast<std::byte*>(message.data()), message.size()};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  Control control;
  if (!descriptors.empty()) {
    control = {};
    header.msg_control = control.bytes.data();
    header.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    cmsghdr* const rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
  }
  return status_of(sendmsg(socket.number(), &header, MSG_DONTWAIT | MSG_NOSIGNAL));
}

Status send_to(const Descriptor& socket, std::string_view name,
               std::span<const std::byte> message) {
  const NoCancel guard;
  const Name address(name);
  return status_of(sendto(socket.number(), message.data(), message.size(),
                          MSG_DONTWAIT | MSG_NOSIGNAL, address.get(), address.length));
}

Result<Received> receive(const Descriptor& socket, std::span<std::byte> into, int flags) {
  const NoCancel guard;
  iovec data{into.data(), into.size()};
  Control control;
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.bytes.data(),
                .msg_controllen = control.bytes.size()};
  const ssize_t size = recvmsg(socket.number(), &header, flags | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  WEFT_CHECK(status_of(size));

  Received received{.size = static_cast<std::size_t>(size)};
  const cmsghdr* const rights = CMSG_FIRSTHDR(&header);
  if (rights != nullptr && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
    for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(rights) + at, sizeof number);
      WEFT_TRY(descriptor, Descriptor::adopt(number));
      received.descriptors.push_back(std::move(descriptor));
    }
  }
  if ((header.msg_flags & MSG_CTRUNC) != 0) return fail(EMFILE);
  return received;
}

bool is_hung_up(const Descriptor& socket) {
  pollfd entry{.fd = socket.number()};
  timespec no_wait{};
  return syscall(SYS_ppoll, &entry, 1, &no_wait, nullptr, 0) == 1;
}

}  // namespace weft::unix_socket
