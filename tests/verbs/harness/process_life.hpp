// Fork handlers and the end of a main thread, for any suite. Include it once in a program.
#pragma once

#include <pthread.h>
#include <ucontext.h>

#include <array>
#include <cstdlib>
#include <functional>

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
