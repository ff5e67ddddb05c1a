// Fork handlers and the end of a main thread, for any suite. Include it once in a program.
#pragma once

#include <pthread.h>
#include <ucontext.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <thread>

namespace suite {

struct ForkHandlers {
  std::function<void()> prepare;
  std::function<void()> parent;
  std::function<void()> child;
};

/// What runs around a fork, as if registered before the libraries were loaded, and after.
inline constinit const ForkHandlers* early_handlers = nullptr;
inline constinit const ForkHandlers* late_handlers = nullptr;

template <const ForkHandlers** handlers, std::function<void()> ForkHandlers::*step>
void run_fork_handler() {
  if (*handlers != nullptr && (*handlers)->*step) ((*handlers)->*step)();
}

template <const ForkHandlers** handlers>
__attribute__((no_sanitize("address", "thread", "undefined"))) void register_fork_handlers() {
  pthread_atfork(run_fork_handler<handlers, &ForkHandlers::prepare>,
                 run_fork_handler<handlers, &ForkHandlers::parent>,
                 run_fork_handler<handlers, &ForkHandlers::child>);
}

[[gnu::used, gnu::section(".preinit_array")]] static void (*before_any_library)() =
    register_fork_handlers<&early_handlers>;
[[gnu::used, gnu::section(".init_array")]] static void (*after_all_libraries)() =
    register_fork_handlers<&late_handlers>;

/// Gives `fork_with` handlers that take a lock. Another thread has it, and does `work` once the
/// fork has begun and before it lets go.
inline void fork_while_locked(const std::function<void()>& work,
                              const std::function<void(const ForkHandlers&)>& fork_with) {
  std::mutex guard;
  std::atomic<bool> held = false;
  std::atomic<bool> forking = false;
  const std::jthread worker([&] {
    const std::lock_guard inside(guard);
    held = true;
    held.notify_one();
    forking.wait(false);
    work();
  });
  held.wait(false);
  const auto take = [&] {
    forking = true;
    forking.notify_one();
    guard.lock();
  };
  const auto release = [&] { guard.unlock(); };
  fork_with({take, release, release});
}

/// Calls pthread_exit on a stack of its own, so that the unwinding destroys nothing and does not
/// meet GoogleTest's `catch`.
[[noreturn]] inline void end_main_thread() {
  static std::array<char, 1 << 16> stack;
  ucontext_t context{};
  getcontext(&context);
  context.uc_stack = {.ss_sp = stack.data(), .ss_size = stack.size()};
  makecontext(
      &context, [] { pthread_exit(nullptr); }, 0);
  setcontext(&context);
  std::abort();
}

}  // namespace suite
