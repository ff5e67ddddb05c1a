#include "base/event_queue.hpp"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include "base/no_cancel.hpp"
#include "base/no_write_signal.hpp"
#include "base/text.hpp"

namespace weft {

Result<EventTokens> EventTokens::create() {
  const NoCancel guard;
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return fail_with_errno();
  Result<Descriptor> reading = Descriptor::adopt(ends[0], Descriptor::Kind::visible);
  WEFT_TRY(writing, Descriptor::adopt(ends[1]));
  if (!reading) return fail(reading.error());
  // Each user has an allowance of pipe pages. Of two, one is free once the other is partly read.
  fcntl(writing.number(), F_SETPIPE_SZ, 2 * getpagesize());

  // An end that also reads keeps SIGPIPE away, and takes tokens back whatever the program's mode.
  const std::string path = text("/proc/thread-self/fd/{}", writing.number());
  Result<Descriptor> both = Descriptor::adopt(open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (!both) fcntl(writing.number(), F_SETFL, O_NONBLOCK);
  EventTokens tokens;
  tokens.descriptor_ = std::move(*reading);
  tokens.own_end_reads_ = static_cast<bool>(both);
  tokens.own_end_ = both ? std::move(*both) : std::move(writing);
  return tokens;
}

Status EventTokens::await(int descriptor) {
  char token = 0;
#ifdef __SANITIZE_ADDRESS__
  // A cancellation unwinds these frames behind ASan's back, and would leave the stack poisoned.
  __asan_handle_no_return();
#endif
  const ssize_t count = read(descriptor, &token, sizeof token);
  if (count > 0) return {};
  // The queue has been destroyed under this thread, which the kernel would let sleep on.
  if (count == 0) {
    for (;;) pause();
  }
  return fail_with_errno();
}

void EventTokens::add() {
  const NoCancel guard;
  constexpr std::string_view token = "!";
  [[maybe_unused]] const ssize_t count = own_end_reads_
                                             ? write(own_end_.number(), token.data(), token.size())
                                             : write_without_signal(own_end_.number(), token);
}

void EventTokens::take_back() {
  const NoCancel guard;
  char token = 0;
  const iovec into{&token, sizeof token};
  // Without /proc, and on a kernel that lacks RWF_NOWAIT for pipes, the token stays.
  [[maybe_unused]] const ssize_t count = own_end_reads_
                                             ? readv(own_end_.number(), &into, 1)
                                             : preadv2(descriptor(), &into, 1, -1, RWF_NOWAIT);
}

}  // namespace weft
