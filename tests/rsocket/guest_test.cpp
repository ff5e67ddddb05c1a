// rsockets beside the program's own fork handlers, threads and descriptors.

#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>

#include "harness/process_life.hpp"
#include "sockets.hpp"

namespace weft::test {
namespace {

using suite::ForkHandlers;

/// Runs `body` in a child, which must end in time and without a failed check.
void expect_clean_child(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    suite::early_handlers = suite::late_handlers = nullptr;
    body();
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  if (!eventually([&] { return waitpid(child, &status, WNOHANG) == child; })) {
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
  }
  EXPECT_EQ(status, 0);
}

void expect_echo(const Pair& pair) {
  pair.client.send("ping");
  EXPECT_EQ(pair.server.receive(4), "ping");
  pair.server.send("pong");
  EXPECT_EQ(pair.client.receive(4), "pong");
}

void fork_with(const ForkHandlers& handlers, bool early, const std::function<void()>& in_child) {
  (early ? suite::early_handlers : suite::late_handlers) = &handlers;
  expect_clean_child(in_child);
  suite::early_handlers = suite::late_handlers = nullptr;
}

TEST(Guest, AForkHandlerMayWaitForAThreadThatUsesSockets) {
  for (const bool early : {true, false}) {
    expect_clean_child([=] {
      const Pair pair = connected();
      const auto work = [&] {
        expect_echo(pair);
        expect_echo(connected());
      };
      suite::fork_while_locked(work, [&](const ForkHandlers& handlers) {
        fork_with(handlers, early, [] { _exit(0); });
      });
    });
  }
}

TEST(Guest, ForkHandlersMayUseSocketsInTheParent) {
  for (const bool early : {true, false}) {
    expect_clean_child([=] {
      const Pair pair = connected();
      int calls = 0;
      const auto work = [&] {
        expect_echo(pair);
        expect_echo(connected());
        ++calls;
      };
      fork_with({work, work, {}}, early, [] {});
      EXPECT_EQ(calls, 2);
    });
  }
}

TEST(Guest, AForkHandlerMayCloseAndMakeSocketsInTheChild) {
  for (const bool early : {true, false}) {
    expect_clean_child([=] {
      Pair inherited = connected();
      std::optional<Pair> fresh;
      const auto start_over = [&] {
        EXPECT_ERRNO(rsend(inherited.client, "x", 1, 0), EBADF);
        inherited.client.close();
        fresh.emplace(connected());
        expect_echo(*fresh);
      };
      fork_with({{}, {}, start_over}, early, [&] { expect_echo(*fresh); });
      expect_echo(inherited);
    });
  }
}

TEST(Guest, AProcessWorksOnWithoutItsMainThreadAndEndsWithItsLast) {
  expect_clean_child([] {
    std::thread([pair = connected(), main = pthread_self()] {
      EXPECT_EQ(pthread_join(main, nullptr), 0);
      expect_echo(pair);
      expect_echo(connected());
      if (testing::Test::HasFailure()) _exit(1);
    }).detach();
    suite::end_main_thread();
  });
}

TEST(Guest, ClosefromHarmsNeitherLaterSocketsNorTheProgramsFiles) {
  const int file = memfd_create("the program's", MFD_CLOEXEC);
  expect_clean_child([=] {
    expect_echo(connected());
    const int kept = dup2(file, STDIN_FILENO);
    closefrom(STDERR_FILENO + 1);
    std::vector<int> copies(32);
    for (int& copy : copies) copy = dup(kept);
    expect_echo(connected());
    for (const int copy : copies) EXPECT_EQ(fcntl(copy, F_GETFL), fcntl(kept, F_GETFL));
  });
  EXPECT_EQ(lseek(file, 0, SEEK_END), 0);
  close(file);
}

TEST(Guest, AClosedStandardDescriptorIsNotTakenForGood) {
  expect_clean_child([] {
    close(STDIN_FILENO);
    close(STDERR_FILENO);
    expect_echo(connected());
    EXPECT_TRUE(eventually(
        [] { return fcntl(STDIN_FILENO, F_GETFD) < 0 && fcntl(STDERR_FILENO, F_GETFD) < 0; }));
  });
}

}  // namespace
}  // namespace weft::test
