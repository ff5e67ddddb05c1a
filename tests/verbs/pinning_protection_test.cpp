// Protection binds the program, and not the adapter.

#include <csignal>

#include "pinning.hpp"

namespace suite::pinning {
namespace {

/// Asks the kernel, which gives an error where the program would get a signal.
bool is_writable(const Buffer& pages) {
  std::array<int, 2> ends{};
  ok(pipe(ends.data()));
  EXPECT_EQ(write(ends[1], pages.first(1).bytes().data(), 1), 1);
  const bool writable = read(ends[0], pages.data, 1) == 1;
  for (const int end : ends) close(end);
  return writable;
}

struct Protected : Pinned {
  void expect_protection_to_be_passed() {
    const Buffer region = pin(memory);
    for (const Buffer& pages : {memory, memory.slice(page, 2 * page), memory.after(room - page)}) {
      for (const int protection : {PROT_READ, PROT_NONE}) {
        protect(pages, protection);
        expect_kept(region);
        bob_writes(region, 2);
        protect(pages, read_write);
        EXPECT_TRUE(memory.holds(2));
        memory.fill(original);
      }
    }
    expect_kept(region);
  }
};

SCENARIO(Protected, PrivatePages) { expect_protection_to_be_passed(); }

SCENARIO(Protected, SharedPages) {
  make_shared(memory);
  expect_protection_to_be_passed();
}

SCENARIO(Protected, PagesStaySoThroughTrafficAndDeregistration) {
  const Buffer region = pin(memory);
  protect(memory, PROT_READ);
  bob_writes(region, 2);
  EXPECT_FALSE(is_writable(memory));
  alice.destroy(region.mr);
  EXPECT_TRUE(memory.holds(2) && !is_writable(memory));
}

SCENARIO(Protected, PagesCanBeUnmappedToo) {
  const Buffer region = pin(memory);
  protect(memory.first(room / 2), PROT_NONE);
  unmap(memory);
  refill(memory);
  expect_kept(region);
  EXPECT_TRUE(memory.holds(successor));
}

// As a garbage collector or a checkpointer finds the pages that the program changes.
SCENARIO(Protected, PagesCanBeOpenedByASignalHandler) {
  static std::atomic<std::size_t> faults{0};
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t* fault, void*) {
    const auto address = reinterpret_cast<std::uintptr_t>(fault->si_addr);
    if (mprotect(reinterpret_cast<void*>(address & -getpagesize()), 1, read_write) != 0) _exit(1);
    ++faults;
  };
  ok(sigaction(SIGSEGV, &action, nullptr));
  const Buffer region = pin(memory);
  protect(memory, PROT_NONE);
  expect_kept(region);
  EXPECT_EQ(faults, 0U);
  memory.fill(2);
  EXPECT_EQ(faults, room / page);
  EXPECT_TRUE(bob_reads(region, 2));

  // Inline data is the program's to read, so this fault comes from within a verb.
  protect(memory, PROT_NONE);
  alice.perform(write_of(region.first(8), target).flag(IBV_SEND_INLINE));
  EXPECT_TRUE(bob.holds(target.first(8), 2) && bob_reads(region, 2));
}

}  // namespace
}  // namespace suite::pinning
