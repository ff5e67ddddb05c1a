// Checks for the C calling conventions, and waits with a deadline.
#pragma once

#include <chrono>
#include <functional>
#include <string>

namespace suite {

/// As a default argument, names the caller's line, so that a helper's failure points into the case.
struct Where {
  Where(const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : file(file), line(line) {}
  const char* file;
  int line;
};

[[noreturn]] void fail(const std::string& message, Where where = {});

/// The call returned 0.
void ok(int result, Where where = {});
/// The call returned `error`, as most verbs do.
void expect_error(int result, int error, Where where = {});
/// The call returned -1 and set errno to `error`, as rdma_cm does.
void expect_errno(int result, int error, Where where = {});
/// The call returned null and set errno to `error`.
void expect_null(const void* result, int error, Where where = {});
/// The call returned anything but 0. For errors on whose number adapters disagree.
void expect_refused(int result, Where where = {});
/// The call returned null. Likewise.
void expect_refused(const void* result, Where where = {});

/// Spins until `condition` holds. The deadline is far beyond what a loaded machine needs.
void wait_until(const std::function<bool()>& condition, const std::string& what, Where where = {});
void wait_readable(int descriptor, Where where = {});
bool is_readable(int descriptor);
void make_nonblocking(int descriptor);

/// Watches `condition` for a while, to show that something does not happen. A slow machine makes
/// this check weaker, but cannot make it fail.
void expect_steady(const std::function<bool()>& condition,
                   std::chrono::milliseconds span = std::chrono::milliseconds(20),
                   Where where = {});

/// Runs `call` on another thread. It must not return before `unblock` runs, and must return then.
void expect_blocked_until(const std::function<void()>& call, const std::function<void()>& unblock,
                          Where where = {});

}  // namespace suite
