#include "harness/check.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>

#include <atomic>
#include <cstring>
#include <thread>

#include "harness/scenario.hpp"

namespace suite {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds patience = std::chrono::seconds(30);

std::string name_of(int error) { return std::to_string(error) + " (" + std::strerror(error) + ")"; }

void compare_errors(int got, int wanted, Where where) {
  allow_explanations();
  if (got != wanted) fail("Expected error " + name_of(wanted) + ", got " + name_of(got), where);
}

bool becomes_readable(int descriptor, std::chrono::milliseconds limit) {
  pollfd entry{.fd = descriptor, .events = POLLIN};
  return poll(&entry, 1, static_cast<int>(limit.count())) == 1;
}

}  // namespace

void fail(const std::string& message, Where where) {
  ADD_FAILURE_AT(where.file, where.line) << message;
  std::abort();  // reached only outside a scenario
}

void ok(int result, Where where) {
  if (result != 0) fail("The call failed: " + name_of(result == -1 ? errno : result), where);
}

void expect_error(int result, int error, Where where) { compare_errors(result, error, where); }

void expect_errno(int result, int error, Where where) {
  if (result != -1) fail("Expected -1, got " + std::to_string(result), where);
  compare_errors(errno, error, where);
}

void expect_null(const void* result, int error, Where where) {
  expect_refused(result, where);
  compare_errors(errno, error, where);
}

void expect_refused(int result, Where where) {
  allow_explanations();
  if (result == 0) fail("The call should have been refused", where);
}

void expect_refused(const void* result, Where where) {
  expect_refused(result == nullptr ? -1 : 0, where);
}

void wait_until(const std::function<bool()>& condition, const std::string& what, Where where) {
  const auto deadline = Clock::now() + patience;
  while (!condition()) {
    if (Clock::now() > deadline) fail("Timed out waiting for " + what, where);
    sched_yield();
  }
}

void wait_readable(int descriptor, Where where) {
  if (!becomes_readable(descriptor, patience)) fail("Timed out waiting for an event", where);
}

bool is_readable(int descriptor) { return becomes_readable(descriptor, {}); }

void make_nonblocking(int descriptor) {
  ok(fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK));
}

void expect_steady(const std::function<bool()>& condition, std::chrono::milliseconds span,
                   Where where) {
  const auto end = Clock::now() + span;
  do {
    if (!condition()) fail("Something happened that should not have", where);
    sched_yield();
  } while (Clock::now() < end);
}

void expect_blocked_until(const std::function<void()>& call, const std::function<void()>& unblock,
                          Where where) {
  std::atomic<bool> returned = false;
  const std::jthread caller([&] {
    call();
    returned = true;
  });
  expect_steady([&] { return !returned; }, std::chrono::milliseconds(50), where);
  unblock();
  wait_until([&] { return returned.load(); }, "the call to return", where);
}

}  // namespace suite
