#include "rsocket/numbers.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/select.h>
#include <sys/sysmacros.h>

#include "base/kernel.hpp"
#include "rsocket/waiting.hpp"

namespace weft::rs {
namespace {

constexpr short always_ready = POLLIN | POLLOUT;

bool is_null_device(const pollfd& entry) {
  struct stat file {};
  return entry.revents == always_ready && kernel::fstat(entry.fd, &file) == 0 &&
         S_ISCHR(file.st_mode) && file.st_rdev == makedev(1, 3);
}

std::optional<int> highest_null_device_above(int lowest) {
  // One poll spares a system call for each number that is free, or is no plain file.
  std::vector<pollfd> entries;
  for (int number = std::min(FD_SETSIZE, getdtablesize()) - 1; number > lowest; --number)
    entries.push_back({number, always_ready});
  if (!poll_kernel(entries, Instant{})) return std::nullopt;
  const auto found = std::ranges::find_if(entries, is_null_device);
  return found != entries.end() ? std::optional(found->fd) : std::nullopt;
}

}  // namespace

Result<UniqueFd> reserve_number() {
  UniqueFd lowest(eventfd(0, EFD_CLOEXEC));
  WEFT_CHECK(checked(lowest.number()));
  const std::optional<int> null_device = highest_null_device_above(lowest.number());
  if (!null_device) return lowest;
  UniqueFd above(syscall(SYS_fcntl, lowest.number(), F_DUPFD_CLOEXEC, *null_device + 1));
  return above.number() >= 0 ? std::move(above) : std::move(lowest);
}

}  // namespace weft::rs
