#include "abi/library.hpp"

#include <cstdlib>

#include "abi/sysfs/interpose.hpp"

namespace weft::abi {

constinit Library library;

namespace {

void for_shared_pages(void (SharedPages::*step)()) {
  if (library.session != nullptr) library.session->adapter->sharing().for_each(step);
}

void prepare_fork() {
  library.mutex.lock();
  for_shared_pages(&SharedPages::prepare_fork);
}

void resume_in_parent() {
  for_shared_pages(&SharedPages::after_fork_in_parent);
  library.mutex.unlock();
}

void start_afresh_in_child() {
  for_shared_pages(&SharedPages::after_fork_in_child);
  Descriptor::close_all_after_fork();
  if (Session* const session = std::exchange(library.session, nullptr)) {
    session->inherited = std::exchange(library.inherited, session);
  }
  debug::start_afresh();
  library.mutex.reset();
}

void run_at_exit(void (*last_words)()) {
  // A signal handler that calls exit may have interrupted this very thread inside the lock.
  if (library.mutex.caller_is_inside_by_favour()) return;
  const Instant give_up = Clock::now() + std::chrono::milliseconds{100};
  Lock held(library.mutex, std::try_to_lock);
  while (!held && Clock::now() < give_up && sched_yield() == 0) (void)held.try_lock();
  if (!held) return;
  try {
    last_words();
  } catch (const std::bad_alloc&) {
    // The peers find out by their timeouts, and findings are lost.
  }
}

[[gnu::destructor]] void take_leave_at_exit() {
  run_at_exit([] {
    if (library.session != nullptr) library.session->adapter->take_leave();
  });
  // A handler added now runs after the destructors of all libraries, which may still clean up.
  if (debug::watching()) on_exit([](int, void*) { run_at_exit(debug::on_exit); }, nullptr);
}

}  // namespace

void prepare_to_lock() {
  sysfs::bind_own_calls();
  pthread_once(&library.fork_handlers,
               [] { pthread_atfork(prepare_fork, resume_in_parent, start_afresh_in_child); });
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
      adapter::Adapter::open(library.mutex, settings);
  if (!adapter) {
    return inspect::refuse(adapter.error().value, "the device cannot be opened: {}",
                           errno_text(adapter.error().value));
  }
  session->adapter = std::move(*adapter);
  library.session = session.release();
  debug::on_session_opened(*library.session);
  return library.session;
}

void close_session_if_unused(Lock& held) {
  if (library.session == nullptr || !library.session->adapter->device().contexts.empty()) return;
  debug::on_session_closing();
  const std::unique_ptr<Session> session(std::exchange(library.session, nullptr));
  session->adapter->stop(held);
}

Failure<Errno> refuse_handle(const void* face, const char* kind) {
  const int posix = face == nullptr ? EINVAL : ENOENT;
  if (debug::on_bad_handle(face, kind)) return fail(posix);
  return inspect::refuse(posix, "{} is not a live {}: it was {}", face, kind,
                         library.inherited != nullptr
                             ? "never made, or destroyed, or made before a fork"
                             : "never made by this device, or has been destroyed");
}

void await_acknowledgements(Lock& held, const char* kind, const void* face,
                            const std::function<bool()>& settled) {
  // Another thread is usually just about to acknowledge, and that deserves no line.
  const Instant overdue = Clock::now() + std::chrono::seconds{1};
  for (bool explained = false; !settled();) {
    if (!explained && Clock::now() >= overdue) {
      explained = true;
      if (debug::on_blocked(face)) continue;
      inspect::explain(
          "destroying a {} blocks until the program acknowledges the events that it has read about "
          "it",
          kind);
    }
    library.acknowledged.wait(held, !explained);
  }
}

}  // namespace weft::abi
