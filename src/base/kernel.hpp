// Calls that go straight to the kernel. librspreload answers their namesakes with rsockets, which
// need the adapter in turn.
#pragma once

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace weft::kernel {

inline int socket(int family, int type, int protocol) {
  const auto made = static_cast<int>(syscall(SYS_socket, family, type, protocol));
  // librspreload's bind() and its relatives crash until socket(), or this, has set that library up.
  socklen_t length = 0;
  sockaddr unused{};
  if (made >= 0) getsockname(made, &unused, &length);
  return made;
}

inline int epoll_create1(int flags) { return static_cast<int>(syscall(SYS_epoll_create1, flags)); }

inline int epoll_ctl(int set, int operation, int descriptor, epoll_event* event) {
  return static_cast<int>(syscall(SYS_epoll_ctl, set, operation, descriptor, event));
}

/// It is no cancellation point.
inline int epoll_wait(int set, epoll_event* events, int most, int timeout_ms) {
  return static_cast<int>(syscall(SYS_epoll_pwait, set, events, most, timeout_ms, nullptr, 0L));
}

inline int fstat(int descriptor, struct stat* file) {
  return static_cast<int>(syscall(SYS_fstat, descriptor, file));
}

/// The C library has this call only since 2.30.
inline pid_t thread_id() { return static_cast<pid_t>(syscall(SYS_gettid)); }

}  // namespace weft::kernel
