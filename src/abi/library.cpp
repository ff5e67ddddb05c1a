#include "abi/library.hpp"

#include <cstdlib>

#include "abi/forks.hpp"
#include "abi/sysfs/interpose.hpp"
#include "abi/watcher.hpp"
#include "base/formats/record.hpp"
#include "base/own_thread.hpp"

namespace weft::abi {

constinit Library library;

namespace {

/// The open session, or else the one that was inherited last. It outlasts a fork.
constinit const Session* newest_session = nullptr;

Session* replace_session(Session* next) {
  const Lock held(library.locks.events);
  library.unwatched = debug::watching() ? nullptr : next;
  return std::exchange(library.session, next);
}

template <class Body>
void run_at_exit(Body last_words) {
  // A signal handler that calls exit may have interrupted this very thread inside the lock.
  if (library.locks.caller_holds_any()) return;
  const Instant give_up = Clock::now() + std::chrono::milliseconds{100};
  Lock held(library.locks.control, std::try_to_lock);
  while (!held && Clock::now() < give_up && sched_yield() == 0) (void)held.try_lock();
  if (!held) return;
  try {
    last_words();
  } catch (const std::bad_alloc&) {
    // The peers find out by their timeouts, and findings are lost.
  }
}

void conclude_debugging(int status, void* /*unused*/) {
  bool fails = false;
  run_at_exit([&] {
    debug::on_exit();
    fails = debug::must_fail_its_run();
  });
  // glibc goes on with the handlers that are left, and flushes the streams.
  if (fails && static_cast<std::uint8_t>(status) == 0) std::exit(status_after_findings);
}

[[gnu::destructor]] void take_leave_at_exit() {
  run_at_exit([] {
    if (library.session != nullptr) library.session->adapter->take_leave();
  });
  // A handler added now runs after the destructors of all libraries, which may still clean up.
  if (debug::watching()) on_exit(conclude_debugging, nullptr);
}

}  // namespace

void prepare_to_lock() {
  notice_fork();
  static constinit std::atomic<bool> prepared{false};
  if (prepared) return;
  sysfs::bind_own_calls();
  own_thread::prepare();
  attach_to_hooks();
  prepared = true;
}

Result<Settings> load_settings() {
  Result<Settings, std::string> settings = read_settings();
  if (!settings) return inspect::refuse(EINVAL, "{}", settings.error());
  inspect::set_quiet(settings->quiet);
  return std::move(*settings);
}

Result<Session*> open_session() {
  if (library.session != nullptr) return library.session;
  WEFT_TRY(settings, load_settings());

  auto session = std::make_unique<Session>();
  Result<std::unique_ptr<adapter::Adapter>> adapter =
      adapter::Adapter::open(library.locks, settings);
  if (!adapter) {
    return inspect::refuse(adapter.error().value, "the device cannot be opened: {}",
                           errno_text(adapter.error().value));
  }
  session->adapter = std::move(*adapter);
  session->inherited = std::exchange(newest_session, session.get());
  replace_session(session.release());
  if (settings.share_pages) expect_shared_pages();
  if (settings.share_pages) expect_cut_mappings();
  const Status attached = debug::on_session_opened(*library.session);
  if (attached) return library.session;
  Lock held(library.locks.control, std::adopt_lock);
  close_session_if_unused(held);
  held.release();
  return inspect::refuse(attached.error().value, "the device cannot be opened: {}",
                         errno_text(attached.error().value));
}

void close_session_if_unused(Lock& held) {
  if (library.session == nullptr || !library.session->adapter->device().contexts.empty()) return;
  debug::on_session_closing();
  const std::unique_ptr<Session> session(replace_session(nullptr));
  newest_session = session->inherited;
  session->adapter->stop(held);
}

Failure<Errno> refuse_handle(const void* face, const char* kind) {
  const int posix = face == nullptr ? EINVAL : ENOENT;
  if (debug::on_bad_handle(face, kind)) return fail(posix);
  return inspect::refuse(
      posix, "{} is not a live {}: it was {}", face, kind,
      (library.session != nullptr ? library.session->inherited : newest_session) != nullptr
          ? "never made, or destroyed, or made before a fork"
          : "never made by this device, or has been destroyed");
}

void await_acknowledgements(Lock& held, const char* kind, const void* face,
                            const std::function<bool()>& settled) {
  // Another thread is usually just about to acknowledge, and that deserves no line.
  const Instant overdue = Clock::now() + std::chrono::seconds{1};
  for (bool explained = false;;) {
    const std::uint32_t ticket = library.acknowledged.ticket();
    if (settled()) break;
    if (!explained && Clock::now() >= overdue) {
      explained = true;
      if (debug::on_blocked(face)) continue;
      inspect::explain(
          "destroying a {} blocks until the program acknowledges the events that it has read about "
          "it",
          kind);
    }
    library.acknowledged.wait(held, ticket, std::chrono::milliseconds{explained ? 0 : 100});
  }
  race_detector::take_up(face);
}

}  // namespace weft::abi
