#include "abi/forks.hpp"

#include <sys/mman.h>

#include "abi/library.hpp"
#include "base/threads.hpp"
#include "pin/table.hpp"

namespace weft::abi {
namespace {

using Copies = std::vector<PrivateCopies>;

constinit std::atomic<bool> may_have_shared_pages{false};
/// The forking thread's, from before the fork until after it.
constinit thread_local Copies* copies_for_child = nullptr;
/// A child never frees them: another thread may have held a lock of ASan's allocator at the fork.
[[gnu::used]] constinit Copies* spent_copies = nullptr;

void copy_shared_pages() {
  if (!may_have_shared_pages) return;
  (void)locked([]() -> Status {
    if (library.session != nullptr)
      copies_for_child = new Copies(library.session->adapter->sharing().begin_fork());
    return {};
  });
}

void resume_in_parent() {
  if (!may_have_shared_pages) return;
  (void)locked([]() -> Status {
    delete std::exchange(copies_for_child, nullptr);
    if (library.session != nullptr) library.session->adapter->sharing().end_fork();
    return {};
  });
}

void start_afresh() {
  const pid_t process = getpid();
  if (library.process == process) return;
  const NoCancel guard;
  const int saved = errno;
  std::construct_at(&library);
  library.process = process;
  if (madvise(&library, sizeof library, MADV_WIPEONFORK) == 0) note_process(library.process);
  inspect::restart_explanations();
  pin::start_afresh();
  if (Copies* const all = std::exchange(copies_for_child, nullptr)) {
    spent_copies = all;
    for (PrivateCopies& copies : *all) {
      copies.drop_stale();
      copies.put_in_place();
    }
  }
  Descriptor::close_hidden_after_fork();
  debug::start_afresh();
  errno = saved;
}

// At load, because glibc before 2.36 makes this call wait for any fork that is under way.
[[gnu::constructor]] void watch_for_forks() {
  start_afresh();
  pthread_atfork(copy_shared_pages, resume_in_parent, start_afresh);
}

}  // namespace

void notice_fork() {
  if (library.process.load(std::memory_order_relaxed) == 0) start_afresh();
}

void expect_shared_pages() { may_have_shared_pages = true; }

}  // namespace weft::abi
