// Threads that Weft starts, which the program must not notice.
#pragma once

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <csignal>

#include "base/result.hpp"

namespace weft::own_thread {

/// glibc ends the process when this count of its threads reaches zero, so ours are taken off it.
/// It is exported for debuggers, since glibc 2.34.
inline constinit std::atomic<unsigned*> counted_threads{nullptr};

/// Call it before start(), under no lock: it waits for any `dlopen`.
inline void prepare() {
  counted_threads =
      static_cast<unsigned*>(dlvsym(RTLD_DEFAULT, "__nptl_nthreads", "GLIBC_PRIVATE"));
  if (counted_threads == nullptr) dlerror();
}

/// Runs `object.*body`, on a thread that takes no signal and keeps no process alive.
template <auto body, class Object>
Result<pthread_t> start(Object& object) {
  const auto entry = [](void* self) -> void* {
    (static_cast<Object*>(self)->*body)();
    // glibc takes it off again. If the process is ending already, that must not end it twice.
    if (unsigned* const count = counted_threads; count != nullptr && std::atomic_ref(*count)++ == 0)
      ++std::atomic_ref(*count);
    return nullptr;
  };
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t thread{};
  const int error = pthread_create(&thread, nullptr, entry, &object);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (error != 0) return fail(error);
  if (unsigned* const count = counted_threads) --std::atomic_ref(*count);
  return thread;
}

}  // namespace weft::own_thread
