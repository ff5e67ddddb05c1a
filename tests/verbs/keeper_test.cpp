// On RoCE v2 the adapter outlives and outwaits its program, and the process that does so is a good
// guest.

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include "harness/pair.hpp"

namespace suite {
namespace {

using namespace std::chrono_literals;

std::string line_with(const std::string& path, const std::string& part) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.find(part) != line.npos) return line;
  }
  return {};
}

std::string ledger_mapping(const std::string& process) {
  return line_with("/proc/" + process + "/maps", "memfd:ledger-of-weft");
}

/// The other process that maps the caller's ledger, or 0.
pid_t own_keeper() {
  const auto inode_in = [](const std::string& mapping) {
    std::istringstream fields(mapping);
    std::string field;
    for (int count = 0; count < 5; ++count) fields >> field;
    return field;
  };
  const std::string ours = inode_in(ledger_mapping("self"));
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const std::string name = entry.path().filename();
    if (!ours.empty() && !line_with(entry.path() / "comm", "weft-keeper").empty() &&
        inode_in(ledger_mapping(name)) == ours)
      return std::stoi(name);
  }
  return 0;
}

pid_t await_own_keeper(pid_t other_than = 0) {
  pid_t keeper = 0;
  wait_until([&] { return (keeper = own_keeper()) != 0 && keeper != other_than; }, "a keeper");
  return keeper;
}

void await_end_of(pid_t keeper) {
  wait_until([=] { return ledger_mapping(std::to_string(keeper)).empty(); }, "the keeper to end");
}

struct KeeperOfStopped : Pair {
  /// Gives up after 0.54 s of silence.
  static constexpr QpOptions hasty{.timeout = 15, .retry_cnt = 3};

  void expect_patience() {
    expect_steady([&] { return is_empty(alice.send_cq); }, 900ms);
  }
};

SCENARIO(KeeperOfStopped, MakesEveryKindOfRequestWait) {
  const Buffer large = bob.buffer(4 * mib);
  const Buffer out = alice.buffer(large.size).fill(2);
  bob.fill(target.first(kib), 3);
  std::vector<std::pair<ibv_qp*, Work>> requests;
  for (const std::uint8_t rnr_retry : {0, 7}) {
    for (const Work& work : {send_of(out), write_of(out, large), read_of(sink.first(kib), target),
                             fetch_add(sink.after(kib).first(8), target.after(kib), 1)}) {
      QpOptions options = hasty;
      options.rnr_retry = rnr_retry;
      connect(options);
      bob.receive(large);
      requests.emplace_back(alice.qp, work);
    }
  }
  bob.stop();
  for (const auto& [qp, work] : requests) ok(try_post(qp, work));
  expect_patience();
  bob.resume();
  for (std::size_t count = 0; count < requests.size(); ++count) alice.sent();
  EXPECT_TRUE(bob.holds(large, 2));
  EXPECT_TRUE(sink.first(kib).holds(3));
  EXPECT_EQ(bob.word(target.after(kib)), 2U);
}

SCENARIO(KeeperOfStopped, GoesOnAnsweringThroughAFlood) {
  connect({.type = IBV_QPT_UD});
  bob.receive(target);
  const Address bobs = bob([](Node& self) { return self.address(); });
  ibv_ah* const way = alice.make_ah(bobs);
  ibv_qp* const datagrams = alice.qp;
  connect(hasty);
  bob.stop();
  for (int count = 0; count < 4000; ++count) {
    ok(try_post(datagrams, send_of(source.first(alice.mtu())).to(way, bobs.qpn)));
    alice.sent();
  }
  alice.post(write_of(source.first(8), target.after(8 * kib)));
  expect_patience();
  bob.resume();
  alice.sent();
  bob.received();
}

SCENARIO(KeeperOfStopped, FallsSilentWhenItsProgramIsKilled) {
  connect(hasty);
  bob.stop();
  alice.post(send_of(source));
  expect_patience();
  bob.kill();
  alice.sent(IBV_WC_RETRY_EXC_ERR);
}

/// After this many, both sides poll steadily, and so hold their ACKs.
constexpr int steady_rounds = 500;

struct KeeperOfDead : RcPair {
  void expect_last_ack() {
    bob([in = target](Node& self) {
      for (int count = 0; count < 64; ++count) self.receive(in);
    });
    std::ignore = bob.start([in = target](Node& self) {
      for (int count = 1; self.received(), count < steady_rounds; ++count) self.receive(in);
      _exit(0);
    });
    for (int count = 0; count < steady_rounds; ++count) alice.perform(send_of(source.first(8)));
    bob.wait_for_exit();
  }
};
SCENARIO(KeeperOfDead, SendsTheAckThatWasHeld) { expect_last_ack(); }

struct NoKeeper {
  NoKeeper() { ok(setenv("WEFT_NO_KEEPER", "1", 1)); }
};
struct KeeperRefused : NoKeeper, KeeperOfDead {};
SCENARIO(KeeperRefused, NoAckIsHeld) {
  EXPECT_EQ(own_keeper(), 0);
  expect_last_ack();
}

using KeeperAndAnswers = RcPair;

SCENARIO(KeeperAndAnswers, ASendCompletesBeforeItsAnswerDoes) {
  ibv_cq* const both = alice.make_cq(16);
  connect({.send_cq = both, .recv_cq = both}, {});
  bob.receive(target);
  const auto echo = bob.start([in = target](Node& self) {
    for (int round = 0; round < steady_rounds; ++round) {
      self.received();
      self.receive(in);
      self.perform(send_of(in.first(round % 7 * 1000)));
    }
  });
  for (int round = 0; round < steady_rounds; ++round) {
    alice.receive(sink);
    alice.post(send_of(source.first(64)));
    EXPECT_EQ(expect_completion(both, IBV_WC_SUCCESS).opcode, IBV_WC_SEND) << round;
    expect_completion(both, IBV_WC_SUCCESS);
  }
  echo.get();
}

struct KeeperAsGuest : Alone {
  void expect_traffic() {
    loop_back();
    perform(write_of(memory.first(8), memory.after(kib)));
  }
};

SCENARIO(KeeperAsGuest, IsNoChildAndRaisesNoSignal) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  ok(sigprocmask(SIG_BLOCK, &signals, nullptr));
  expect_traffic();
  const pid_t keeper = await_own_keeper();
  expect_errno(waitpid(-1, nullptr, WNOHANG | __WALL), ECHILD);
  EXPECT_NE(getsid(keeper), getsid(0));
  ok(kill(keeper, SIGKILL));
  await_end_of(keeper);
  ok(sigpending(&signals));
  EXPECT_FALSE(sigismember(&signals, SIGCHLD));
}

SCENARIO(KeeperAsGuest, IsNotStartedWhereItWouldBecomeAChild) {
  ok(prctl(PR_SET_CHILD_SUBREAPER, 1));
  expect_traffic();
  expect_errno(waitpid(-1, nullptr, WNOHANG | __WALL), ECHILD);
}

SCENARIO(KeeperAsGuest, HoldsNothingOfTheProgramsAndSleepsWhenIdle) {
  std::array<int, 2> ends{};
  ok(pipe(ends.data()));
  expect_traffic();
  close(ends[1]);
  wait_readable(ends[0]);

  const std::string folder = "/proc/" + std::to_string(await_own_keeper());
  EXPECT_EQ(std::filesystem::read_symlink(folder + "/cwd"), "/");
  for (const char* const standard : {"/fd/0", "/fd/1", "/fd/2"})
    EXPECT_FALSE(std::filesystem::is_symlink(folder + standard));
  EXPECT_EQ(line_with(folder + "/status", "CapPrm"), "CapPrm:\t0000000000000000");
  const auto sleeps_through = [&] {
    const std::string before = line_with(folder + "/status", "voluntary_ctxt");
    std::this_thread::sleep_for(200ms);
    return line_with(folder + "/status", "voluntary_ctxt") == before &&
           !line_with(folder + "/status", "sleeping").empty();
  };
  wait_until(sleeps_through, "the keeper to sleep");
}

using KeeperLife = RcPair;

SCENARIO(KeeperLife, ThatIsKilledIsReplacedAndTrafficGoesOn) {
  const pid_t first = await_own_keeper();
  ok(kill(first, SIGKILL));
  expect_every_transfer();
  await_own_keeper(first);
  expect_every_transfer();
}

SCENARIO(KeeperLife, EndsWithItsProgram) {
  const pid_t keeper = bob([](Node&) { return await_own_keeper(); });
  bob.kill();
  await_end_of(keeper);
}

struct KeeperBeforeOpening {};

SCENARIO(KeeperBeforeOpening, EndsWhenTheDeviceIsClosed) {
  pid_t keeper = 0;
  {
    KeeperAsGuest node;
    node.expect_traffic();
    keeper = await_own_keeper();
  }
  await_end_of(keeper);
}

}  // namespace
}  // namespace suite
