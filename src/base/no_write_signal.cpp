#include "base/no_write_signal.hpp"

#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "base/no_cancel.hpp"

namespace weft {

ssize_t write_without_signal(int descriptor, std::string_view bytes) noexcept {
  const NoCancel guard;
  sigset_t ours;
  sigemptyset(&ours);
  for (const int signal : {SIGXFSZ, SIGPIPE}) sigaddset(&ours, signal);
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, &ours, &mask);
  // One that the program has left pending is its own, and ours merges with it.
  sigset_t pending;
  sigpending(&pending);
  for (const int signal : {SIGXFSZ, SIGPIPE}) {
    if (sigismember(&pending, signal) == 1) sigdelset(&ours, signal);
  }

  const ssize_t count = write(descriptor, bytes.data(), bytes.size());
  const int error = errno;
  // A pipe that is closed halfway raises its signal and still gives a count.
  constexpr timespec at_once{};
  if (count != std::ssize(bytes)) sigtimedwait(&ours, nullptr, &at_once);
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  errno = error;
  return count;
}

}  // namespace weft
