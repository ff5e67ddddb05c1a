#include "base/segments.hpp"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <climits>

#include "base/no_cancel.hpp"

namespace weft {
namespace {

// For filters that forbid process_vm_readv: a pipe reports a bad address just as well.
bool copy_through_pipe(std::byte* to, const std::byte* from, std::size_t length) {
  const NoCancel guard;
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return false;
  constexpr std::size_t piece = 65536;
  while (length > 0) {
    const ssize_t count = write(ends[1], from, std::min(length, piece));
    if (count <= 0 || read(ends[0], to, count) != count) break;
    to += count;
    from += count;
    length -= count;
  }
  close(ends[0]);
  close(ends[1]);
  return length == 0;
}

}  // namespace

bool guarded_copy(std::byte* to, const std::byte* from, std::size_t length) {
  if (length == 0) return true;
  const iovec local{to, length};
  const iovec remote{const_cast<std::byte*>(from), length};
  const ssize_t count = process_vm_readv(gettid(), &local, 1, &remote, 1, 0);
  if (count >= 0 || errno == EFAULT) return count == static_cast<ssize_t>(length);
  return copy_through_pipe(to, from, length);
}

bool fill_unusual(const Segment& to, const std::byte* from) {
  if (to.backing == Backing::null) return true;
  const std::size_t body =
      is_one_word(reinterpret_cast<std::uintptr_t>(to.data), to.length) ? 0 : to.length - 1;
  return guarded_copy(to.data, from, body) &&
         guarded_copy(to.data + body, from + body, to.length - body);
}

}  // namespace weft
