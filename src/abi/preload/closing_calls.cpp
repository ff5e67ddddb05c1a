// A program that closes every descriptor means its own. An adapter would have none for it to close.
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "abi/preload/next.hpp"

namespace weft::preload {
namespace {

/// Gives `close` each stretch of the range that is the program's to close.
template <class Close>
int close_around_ours(unsigned first, unsigned last, Close close) {
  Watcher* const adapter = watcher();
  const int highest = adapter != nullptr ? adapter->highest_descriptor() : -1;
  for (long number = first; number <= std::min<long>(highest, last); ++number) {
    if (adapter->may_close(static_cast<int>(number))) continue;
    if (first < number && close(first, number - 1) != 0) return -1;
    first = number + 1;
  }
  return first <= last ? close(first, last) : 0;
}

/// Before the call, so that the adapter never touches the new file; but not if the call must fail.
void give_way(int from, int to) {
  if (watcher() == nullptr || from == to || to > watcher()->highest_descriptor()) return;
  if (syscall(SYS_fcntl, from, F_GETFD) >= 0) watcher()->surrender(to);
}

}  // namespace

WEFT_HOOK(int, close, int descriptor) {
  if (watcher() == nullptr || watcher()->may_close(descriptor)) return next_close(descriptor);
  errno = EBADF;
  return -1;
}

WEFT_HOOK(int, close_range, unsigned first, unsigned last, int flags) {
  if (next_close_range.find() == nullptr) {
    errno = ENOSYS;
    return -1;
  }
  // The flags close nothing, or only in a table of the caller's own.
  if (flags != 0 || first > last) return next_close_range(first, last, flags);
  return close_around_ours(
      first, last, [](unsigned low, unsigned high) { return next_close_range(low, high, 0); });
}

WEFT_HOOK(void, closefrom, int first) {
  close_around_ours(std::max(first, 0), INT_MAX, [](int low, int high) {
    // Before the C library had this call, a program could bring its own.
    if (high == INT_MAX && next_closefrom.find() != nullptr) next_closefrom(low);
    for (int number = low; high != INT_MAX && number <= high; ++number) next_close(number);
    return 0;
  });
}

WEFT_HOOK(int, dup2, int from, int to) {
  give_way(from, to);
  return next_dup2(from, to);
}

WEFT_HOOK(int, dup3, int from, int to, int flags) {
  if ((flags & ~O_CLOEXEC) == 0) give_way(from, to);
  return next_dup3(from, to, flags);
}

}  // namespace weft::preload
