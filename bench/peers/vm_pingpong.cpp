// The floor for a WRITE to a target that only spins on its memory: one process_vm_writev each way.
#include <sys/uio.h>

#include <atomic>
#include <cstdint>

#include "measure.hpp"

namespace weft::bench {
namespace {

// A forked child has this at the same address.
alignas(64) std::atomic<std::uint64_t> inbox;

void write_to(pid_t peer, std::uint64_t turn) {
  const iovec here{&turn, sizeof turn};
  const iovec there{&inbox, sizeof turn};
  require(process_vm_writev(peer, &here, 1, &there, 1, 0) > 0, "process_vm_writev");
}

void await(std::uint64_t turn) {
  while (inbox.load(std::memory_order_acquire) != turn) {
  }
}

void measure() {
  prctl(PR_SET_PTRACER, getpid());  // lets our child in under Yama, and fails harmlessly without
  const pid_t parent = getpid();
  const pid_t child = start_child([&] {
    for (std::uint64_t turn = 1; turn <= round_trips; ++turn) {
      await(turn);
      write_to(parent, turn);
    }
  });
  std::uint64_t turn = 0;
  report_latency([&] {
    write_to(child, ++turn);
    await(turn);
  });
  await_child(child);
}

}  // namespace
}  // namespace weft::bench

int main() { weft::bench::measure(); }
