// The one instance of everything, and the ways in from C.
#pragma once

#include "abi/debug_hooks.hpp"
#include "abi/handles.hpp"
#include "adapter/adapter.hpp"
#include "base/memory_map.hpp"
#include "base/no_cancel.hpp"
#include "base/race_detector.hpp"

#define WEFT_EXPORT extern "C" __attribute__((visibility("default")))

namespace weft::abi {

/// What all rdma_cm ids on one device share. As with librdmacm, programs keep using the context
/// after their last id has gone, so it is never closed.
struct CmDefaults {
  ibv_context* context = nullptr;
  ibv_pd* domain = nullptr;
  ibv_xrcd* xrc_domain = nullptr;
};

/// What exists while a device is open.
struct Session {
  std::unique_ptr<adapter::Adapter> adapter;
  HandleTable handles;
  std::shared_ptr<debug::Attachment> attachment;
  std::array<CmDefaults, most_devices> cm{};
  /// The event channel that was destroyed last, and by which thread.
  const void* retired_channel = nullptr;
  pthread_t retired_by{};
  /// The one that the process had when it was forked. Its threads and mappings did not come along,
  /// so it is never destroyed.
  const Session* inherited = nullptr;
};

/// Needs no construction or destruction, so that exit cannot race. It has its pages to itself,
/// which the kernel zeroes in a forked child.
struct alignas(largest_page) Library {
  /// Changing it needs the lock of the events too, and that is enough for reading it.
  Session* session = nullptr;
  /// The same for posts and polls, which go straight to their engine. Null while calls are watched.
  std::atomic<const Session*> unwatched{nullptr};
  /// 0 until the rest of the process's state has been made its own.
  std::atomic<pid_t> process{0};
  Locks locks;
  Condition acknowledged;
};
extern constinit Library library;

/// Call before taking a lock for anything but a post or a poll, or a `dlopen` could deadlock with
/// it, or a forked child use what is its parent's.
void prepare_to_lock();

/// The settings, or EINVAL with an explanation.
Result<Settings> load_settings();
Result<Session*> open_session();
/// Ends the session if no context is left. Releases the lock for a while.
void close_session_if_unused(Lock& held);

[[gnu::cold, gnu::noinline]] Failure<Errno> refuse_handle(const void* face, const char* kind);

/// The handle behind what the program passed.
template <class H>
Result<H*> handle_of(const typename H::FaceType* face) {
  H* const handle = library.session == nullptr ? nullptr : library.session->handles.find<H>(face);
  if (handle == nullptr) return refuse_handle(face, H::name);
  if (debug::watching()) WEFT_CHECK(debug::admit_on(*handle));
  race_detector::pass_on(face);
  return handle;
}

inline void finish_pending() {
  if (library.session != nullptr) library.session->adapter->finish();
}

/// Runs a call of the control path under the control lock. `body` may take the Lock, to wait.
template <class Body>
auto locked(Body&& body) noexcept {
  const NoCancel guard;
  prepare_to_lock();
  Lock held(library.locks.control);
  const auto run = [&] {
    if constexpr (std::is_invocable_v<Body, Lock&>) {
      return body(held);
    } else {
      return body();
    }
  };
  using Outcome = decltype(run());
  try {
    finish_pending();
    Outcome outcome = run();
    finish_pending();
    return outcome;
  } catch (const std::exception&) {
    return Outcome(fail(ENOMEM));
  }
}

/// The same for one of the program's calls, which a fault may fail and a finding may name.
template <class Body>
auto locked(Call call, Body&& body) noexcept -> decltype(locked(body)) {
  const debug::CallScope scope(call);
  WEFT_CHECK(scope.admit());
  return scope.concluded(locked(body));
}

// The three ways in which the C API reports failure. All of them set errno.

inline int errno_or_zero(const Status& status) {
  return status ? 0 : (errno = status.error().value);
}
inline int minus_one_or_zero(const Status& status) { return errno_or_zero(status) == 0 ? 0 : -1; }
template <class T>
T* pointer_or_null(const Result<T*>& result) {
  if (result) return *result;
  errno = result.error().value;
  return nullptr;
}

/// For the calls that block in a cancellation point, which therefore are not noexcept. Waits for
/// tokens on the descriptor that `locate` gives until `take` finds an event. Both run locked.
template <class Locate, class Take>
Status await_event(Locate locate, Take take) {
  for (;;) {
    const Result<int> descriptor = locked(locate);
    if (!descriptor) return fail(descriptor.error());
    WEFT_CHECK(EventTokens::await(*descriptor));
    const Result<bool> taken = locked(take);
    if (!taken) return fail(taken.error());
    if (*taken) return {};
  }
}

template <class Locate, class Take>
Status await_event(Call call, Locate locate, Take take) {
  const debug::CallScope scope(call);
  WEFT_CHECK(scope.admit());
  return scope.concluded(await_event(locate, take));
}

/// Waits until `settled` is true, and says so if that takes long.
void await_acknowledgements(Lock& held, const char* kind, const void* face,
                            const std::function<bool()>& settled);

}  // namespace weft::abi
