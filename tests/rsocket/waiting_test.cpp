// Sleeping, and what ends it: readiness, time, signals, other threads and other processes.
#include <netinet/tcp.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <fstream>

#include "sockets.hpp"

namespace weft::test {
namespace {

/// Runs a blocking call in a thread, and is constructed once the call sleeps.
class Blocked {
 public:
  explicit Blocked(std::function<std::string()> call)
      : thread_([this, call = std::move(call)] {
          task_ = gettid();
          outcome_ = call();
          done_ = true;
        }) {
    EXPECT_TRUE(eventually([&] { return sleeps(); }));
  }

  bool done() const { return done_; }
  bool sleeps() const {
    std::string line;
    std::getline(std::ifstream("/proc/self/task/" + std::to_string(task_) + "/stat"), line);
    return line.find(") S ") != std::string::npos;
  }
  pthread_t handle() { return thread_.native_handle(); }
  std::string finish() {
    thread_.join();
    return outcome_;
  }

 private:
  std::atomic<pid_t> task_{0};
  std::atomic<bool> done_{false};
  std::string outcome_;
  std::jthread thread_;
};

TEST(Sleep, OneMessageWakesEveryPollerAndReader) {
  const Pair pair = connected();
  const auto poll = [&] { return std::to_string(pair.server.poll(POLLIN)); };
  Blocked first(poll), second(poll), reader([&] { return pair.server.receive(2, MSG_PEEK); });
  pair.client.send("up");
  EXPECT_EQ(first.finish() + second.finish() + reader.finish(), "11up");
}

TEST(Sleep, EndsWhenAnotherThreadShutsDownOrCloses) {
  Pair pair = connected();
  Blocked reader([&] { return pair.server.receive(1); });
  ASSERT_EQ(rshutdown(pair.server, SHUT_RD), 0);
  EXPECT_EQ(reader.finish(), "");

  Rsocket listener;
  listener.listen();
  Blocked acceptor([number = int{listener}] {
    return raccept(number, nullptr, nullptr) < 0 ? std::strerror(errno) : "";
  });
  listener.close();
  EXPECT_EQ(acceptor.finish(), std::strerror(EBADF));
}

TEST(Sleep, EndsAtTheTimeout) {
  const auto [client, server] = connected();
  server.set(SOL_SOCKET, SO_RCVTIMEO, timeval{0, 20'000});
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(server.receive(1), std::strerror(EAGAIN));
  EXPECT_EQ(server.poll(POLLIN, 20), 0);
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::milliseconds{40});
}

TEST(Sleep, ASignalInterruptsItUnlessTheHandlerRestartsCalls) {
  static std::atomic<int> handled;
  const Pair pair = connected();
  for (const int flags : {0, SA_RESTART}) {
    struct sigaction action {};
    action.sa_handler = [](int) { ++handled; };
    action.sa_flags = flags;
    sigaction(SIGUSR1, &action, nullptr);
    Blocked reader([&] { return pair.server.receive(1); });
    handled = 0;
    EXPECT_TRUE(eventually([&] {
      if (reader.done() || (flags != 0 && handled >= 3)) return true;
      pthread_kill(reader.handle(), SIGUSR1);
      return false;
    }));
    if (flags != 0) pair.client.send("x");
    EXPECT_EQ(reader.finish(), flags != 0 ? "x" : std::strerror(EINTR));
  }
}

TEST(Cancel, LeavesTheSocketUsable) {
  const Pair pair = connected();
  Blocked reader([&] { return pair.server.receive(1); });
  Blocked poller([&] { return std::to_string(pair.server.poll(POLLIN)); });
  for (Blocked* const victim : {&reader, &poller}) {
    pthread_cancel(victim->handle());
    victim->finish();
    EXPECT_FALSE(victim->done());
  }
  pair.client.send("alive");
  EXPECT_EQ(pair.server.receive(5), "alive");
}

TEST(Select, WatchesRsocketsAndPipesTogether) {
  const Pair pair = connected();
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const auto select = [&] {
    fd_set reading{};
    FD_SET(pair.server, &reading);
    FD_SET(ends[0], &reading);
    const int count = rselect(FD_SETSIZE, &reading, nullptr, nullptr, nullptr);
    return std::to_string(count) + (FD_ISSET(pair.server, &reading) ? " socket" : "") +
           (FD_ISSET(ends[0], &reading) ? " pipe" : "");
  };
  Blocked first(select);
  pair.client.send("x");
  EXPECT_EQ(first.finish(), "1 socket");
  EXPECT_EQ(pair.server.receive(1), "x");
  Blocked second(select);
  close(ends[1]);
  EXPECT_EQ(second.finish(), "1 pipe");
  close(ends[0]);

  fd_set closed{};
  FD_SET(ends[0], &closed);
  EXPECT_ERRNO(rselect(FD_SETSIZE, &closed, nullptr, nullptr, nullptr), EBADF);
}

// librspreload before rdma-core 63 looks for an rsocket's number among the program's, from below.
TEST(Select, AnRsocketIsNumberedAboveThePlaceholderThatLibrspreloadOpenedForIt) {
  const Rsocket listener;
  const Rsocket client;
  ASSERT_EQ(client.connect(listener.listen()), 0);
  const auto lead_over_placeholder = [](auto make) {
    const int closed_meanwhile = open("/dev/null", O_RDONLY);
    const int placeholder = open("/dev/null", O_RDONLY);
    close(closed_meanwhile);
    const int lead = make() - placeholder;
    close(placeholder);
    return lead;
  };
  EXPECT_GT(lead_over_placeholder([] { return Rsocket(); }), 0);
  EXPECT_GT(lead_over_placeholder([&] { return listener.accept(); }), 0);
}

/// The child connects, sends `data`, and calls `end`.
pid_t start_client(const Rsocket& listener, std::string_view data, void (*end)()) {
  const Name name = listener.listen();
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child != 0) return child;
  if (rlisten(listener, 1) != -1 || errno != EBADF || rclose(listener) != 0) _exit(1);
  const Rsocket client;
  if (client.connect(name) != 0) _exit(2);
  client.send(data);
  end();
  _exit(3);
}

int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

TEST(Processes, ExitDeliversTheDataAndEndsTheStream) {
  const Rsocket listener;
  const std::string data = noise(2'000'000, 1);
  const pid_t child = start_client(listener, data, [] { std::exit(0); });
  const Rsocket server = listener.accept();
  EXPECT_TRUE(server.receive(data.size()) == data);
  EXPECT_EQ(server.receive(1), "");
  EXPECT_EQ(status_of(child), 0);
}

TEST(Processes, APeerThatIsKilledIsNoticed) {
  const Rsocket listener;
  const pid_t child = start_client(listener, "last words", [] { pause(); });
  const Rsocket server = listener.accept();
  EXPECT_EQ(server.receive(10), "last words");
  // Over UDP nothing else would tell.
  server.set(IPPROTO_TCP, TCP_KEEPIDLE, 1);
  server.set(SOL_SOCKET, SO_KEEPALIVE, 1);
  kill(child, SIGKILL);
  EXPECT_EQ(status_of(child), SIGKILL);
  EXPECT_EQ(server.poll(POLLIN), POLLIN | POLLERR | POLLHUP);
  const int error = server.get(SOL_SOCKET, SO_ERROR);
  EXPECT_TRUE(error == ECONNRESET || error == ETIMEDOUT) << error;
}

}  // namespace
}  // namespace weft::test
