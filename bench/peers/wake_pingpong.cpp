// The cost of sleeping until a message comes: two processes wake each other through eventfds.
#include <sys/eventfd.h>

#include "measure.hpp"

namespace weft::bench {
namespace {

void wake(int sleeper) { require(eventfd_write(sleeper, 1) == 0, "eventfd_write"); }

void sleep_on(int own) {
  eventfd_t count = 0;
  require(eventfd_read(own, &count) == 0, "eventfd_read");
}

void measure() {
  const int ours = eventfd(0, EFD_CLOEXEC);
  const int theirs = eventfd(0, EFD_CLOEXEC);
  require(ours >= 0 && theirs >= 0, "eventfd");
  const pid_t child = start_child([&] {
    for (int turn = 0; turn < round_trips; ++turn) {
      sleep_on(theirs);
      wake(ours);
    }
  });
  report_latency([&] {
    wake(theirs);
    sleep_on(ours);
  });
  await_child(child);
}

}  // namespace
}  // namespace weft::bench

int main() { weft::bench::measure(); }
