#include "rsocket/forks.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include "base/memory_map.hpp"
#include "rsocket/epoll.hpp"
#include "rsocket/table.hpp"

namespace weft::rs {
namespace {

/// It has a page to itself, which the kernel zeroes in a forked child.
struct alignas(largest_page) Ownership {
  std::atomic<pid_t> process{0};
};
constinit Ownership ownership;

void start_afresh() {
  const pid_t process = getpid();
  if (ownership.process.exchange(process) == process) return;
  Service::abandon_inherited();
  table::mark_inherited();
  epoll::abandon_inherited();
}

[[gnu::constructor]] void watch_for_forks() {
  ownership.process = getpid();
  madvise(&ownership, sizeof ownership, MADV_WIPEONFORK);
  pthread_atfork(nullptr, nullptr, start_afresh);
}

}  // namespace

void notice_fork() {
  if (ownership.process.load(std::memory_order_relaxed) == 0) start_afresh();
}

}  // namespace weft::rs
