// Errors, deadlines and descriptors.
#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <limits>
#include <system_error>

#include "internals.hpp"

namespace weft::inline v1 {

std::string Error::message() const {
  std::string line = std::string(call) + ": ";
  const std::string meaning = std::generic_category().message(code);
  return *detail == '\0' ? line + meaning : line + detail + " (" + meaning + ")";
}

int Deadline::poll_timeout() const {
  if (is_never()) return -1;
  const Clock::time_point now = Clock::now();
  if (when_ <= now) return 0;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(when_ - now).count();
  return static_cast<int>(std::min<std::int64_t>(left, std::numeric_limits<int>::max()));
}

namespace detail {

Status make_nonblocking(int descriptor) {
  return check("fcntl", fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK));
}

bool wait_readable(int descriptor, Deadline deadline) {
  pollfd watched{descriptor, POLLIN, 0};
  while (poll(&watched, 1, deadline.poll_timeout()) <= 0) {
    if (deadline.has_passed()) return false;
  }
  return true;
}

}  // namespace detail
}  // namespace weft::inline v1
