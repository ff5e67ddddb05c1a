// A peer has the rights of its keys and no more, and keeps those whatever the kernel forbids later.

#include <sys/prctl.h>

#include <filesystem>

#include "harness/flags.hpp"
#include "harness/pair.hpp"
#include "harness/seccomp.hpp"

namespace suite {
namespace {

constexpr uid_t nobody = 65534;

using Secret = RcPair;

SCENARIO(Secret, CannotBeReadThroughAnyDescriptorOfAPeer) {
  const Buffer secret = bob([](Node& self) { return self.map(8).fill(7); });
  warm_up(target);
  expect_every_transfer();
  int tried = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closed_meanwhile;
    EXPECT_NE(std::filesystem::read_symlink(entry, closed_meanwhile).filename(), "mem");
    const int number = std::stoi(entry.path().filename());
    (void)!pread(number, sink.data, secret.size, static_cast<off_t>(secret.address()));
    EXPECT_FALSE(sink.first(secret.size).holds(7)) << "descriptor " << number;
    ++tried;
  }
  EXPECT_GT(tried, 3);
}

enum class Restriction { other_user, undumpable, seccomp };

void restrict_by(Restriction restriction) {
  switch (restriction) {
    case Restriction::other_user:
      ok(setuid(nobody));
      return limit_lifetime();
    case Restriction::undumpable:
      return ok(prctl(PR_SET_DUMPABLE, 0));
    case Restriction::seccomp:
      EXPECT_TRUE(forbid_process_vm());
  }
}

/// The first refusal changes the way for good, so each operation needs processes of its own.
void expect_no_loss_after(Restriction restriction, bool on_requester, ibv_wr_opcode first) {
  // Root may reach even a process that is not dumpable.
  if (restriction == Restriction::undumpable && geteuid() == 0 && !flags.peer_uid) {
    become_user(nobody);
    limit_lifetime();
  }
  Pair pair;
  pair.connect({.timeout = 22, .retry_cnt = 0});
  pair.warm_up(pair.target);
  pair.expect_every_transfer();
  if (on_requester) {
    restrict_by(restriction);
  } else {
    pair.bob([=](Node&) { restrict_by(restriction); });
  }
  pair.expect_transfer(first, pair.sink, pair.target);
  pair.expect_every_transfer();
  // LeakSanitizer traces the process at its exit.
  ok(prctl(PR_SET_DUMPABLE, 1));
  pair.bob([](Node&) { ok(prctl(PR_SET_DUMPABLE, 1)); });
}

template <Restriction restriction, bool on_requester>
void expect_no_loss() {
  run_scenario([] { expect_no_loss_after(restriction, on_requester, IBV_WR_SEND); });
  run_scenario([] { expect_no_loss_after(restriction, on_requester, IBV_WR_RDMA_WRITE); });
  run_scenario([] { expect_no_loss_after(restriction, on_requester, IBV_WR_RDMA_READ); });
}

TEST(Setuid, OfTheRequesterLosesNothing) { expect_no_loss<Restriction::other_user, true>(); }
TEST(Setuid, OfTheResponderLosesNothing) { expect_no_loss<Restriction::other_user, false>(); }
TEST(Undumpable, RequesterLosesNothing) { expect_no_loss<Restriction::undumpable, true>(); }
TEST(Undumpable, ResponderLosesNothing) { expect_no_loss<Restriction::undumpable, false>(); }
TEST(Seccomp, OnTheRequesterLosesNothing) { expect_no_loss<Restriction::seccomp, true>(); }
TEST(Seccomp, OnTheResponderLosesNothing) { expect_no_loss<Restriction::seccomp, false>(); }

}  // namespace
}  // namespace suite
