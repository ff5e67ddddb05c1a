#include "base/event_queue.hpp"

#include <sys/eventfd.h>
#include <sys/uio.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include "base/no_cancel.hpp"

namespace weft {

Result<EventTokens> EventTokens::create() {
  WEFT_TRY(descriptor,
           Descriptor::adopt(eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE), Descriptor::Kind::visible));
  EventTokens tokens;
  tokens.descriptor_ = std::move(descriptor);
  return tokens;
}

Status EventTokens::await(int descriptor) {
  eventfd_t token = 0;
#ifdef __SANITIZE_ADDRESS__
  // A cancellation unwinds these frames behind ASan's back, and would leave the stack poisoned.
  __asan_handle_no_return();
#endif
  if (read(descriptor, &token, sizeof token) < 0) return fail_with_errno();
  return {};
}

void EventTokens::add() {
  const NoCancel guard;
  eventfd_write(descriptor(), 1);
}

void EventTokens::take_back() {
  const NoCancel guard;
  eventfd_t token = 0;
  const iovec into{&token, sizeof token};
  // The blocking mode is the program's. Where the kernel lacks RWF_NOWAIT here, the token stays.
  preadv2(descriptor(), &into, 1, -1, RWF_NOWAIT);
}

}  // namespace weft
