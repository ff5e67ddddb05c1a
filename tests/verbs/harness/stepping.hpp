// Shows every state that memory passes through while this thread works on it.
#pragma once

#include <csignal>
#include <functional>

// Only this processor lets a program step through itself, and a sanitizer's code cannot be stopped
// at any instruction.
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define SUITE_CAN_STEP

namespace suite {

[[gnu::naked]] inline void toggle_stepping() { asm("pushfq; xorq $0x100, (%rsp); popfq; ret"); }

/// Runs `between` after each instruction of `body`.
inline void step_through(const std::function<void()>& body, const std::function<void()>& between) {
  static const std::function<void()>* on_step = nullptr;
  on_step = &between;
  const auto previous = std::signal(SIGTRAP, [](int) { (*on_step)(); });
  toggle_stepping();
  body();
  toggle_stepping();
  std::signal(SIGTRAP, previous);
}

}  // namespace suite

#endif
