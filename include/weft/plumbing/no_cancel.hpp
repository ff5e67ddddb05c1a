#pragma once

#include <pthread.h>

namespace weft {

/// Holds off pthread_cancel. glibc cancels by unwinding, which ends the process at a noexcept
/// frame, so every cancellation point that a post or a poll can reach sits under one of these.
class NoCancel {
 public:
  NoCancel() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_); }
  ~NoCancel() { pthread_setcancelstate(previous_, nullptr); }
  NoCancel(const NoCancel&) = delete;
  NoCancel& operator=(const NoCancel&) = delete;

 private:
  int previous_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace weft
