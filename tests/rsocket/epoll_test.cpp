// repoll_* means what epoll does. Older headers and libraries lack the calls.
#include <dlfcn.h>
#include <sys/epoll.h>

#include <map>

#include "sockets.hpp"

namespace weft::test {
namespace {

template <class Signature>
Signature* newer(const char* name) {
  return reinterpret_cast<Signature*>(dlsym(RTLD_DEFAULT, name));
}

/// The events of each descriptor.
using Ready = std::map<int, std::uint32_t>;

class Epoll : public testing::Test {
 protected:
  int control(int operation, int number, std::uint32_t events = 0) const {
    epoll_event event{events, {.fd = number}};
    return newer<decltype(epoll_ctl)>("repoll_ctl")(set, operation, number, &event);
  }
  void add(int number, std::uint32_t events) const {
    EXPECT_EQ(control(EPOLL_CTL_ADD, number, events), 0);
  }
  Ready wait(int timeout = patience_ms, int most = 8) const {
    std::vector<epoll_event> events(most);
    const int count = newer<decltype(epoll_wait)>("repoll_wait")(set, events.data(), most, timeout);
    EXPECT_GE(count, 0);
    Ready ready;
    for (int index = 0; index < count; ++index) {
      const epoll_event event = events[index];
      EXPECT_TRUE(ready.emplace(int{event.data.fd}, std::uint32_t{event.events}).second);
    }
    return ready;
  }
  static Ready only(int number, std::uint32_t events) { return {{number, events}}; }

  Rsocket set{newer<int(int)>("repoll_create")(EPOLL_CLOEXEC)};
  Pair pair = connected();
};

TEST_F(Epoll, ALevelIsReportedUntilItEnds) {
  add(pair.server, EPOLLIN);
  EXPECT_EQ(wait(0), Ready{});
  pair.client.send("ab");
  for (const char* const byte : {"a", "b"}) {
    EXPECT_EQ(wait(), only(pair.server, EPOLLIN));
    EXPECT_EQ(pair.server.receive(1), byte);
  }
  EXPECT_EQ(wait(1), Ready{});
}

TEST_F(Epoll, AnEdgeIsReportedOnceForEachArrival) {
  add(pair.server, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET);
  EXPECT_EQ(wait(), only(pair.server, EPOLLOUT));
  for (int arrival = 0; arrival < 2; ++arrival) {
    EXPECT_EQ(wait(0), Ready{});
    pair.client.send("unread");
    EXPECT_EQ(wait(), only(pair.server, EPOLLIN | EPOLLOUT));
  }
  EXPECT_EQ(rshutdown(pair.client, SHUT_WR), 0);
  EXPECT_EQ(wait(), only(pair.server, EPOLLIN | EPOLLOUT | EPOLLRDHUP));
}

TEST_F(Epoll, AFullStreamHasAnEdgeWhenThereIsRoomAgain) {
  add(pair.client, EPOLLOUT | EPOLLET);
  EXPECT_EQ(wait(), only(pair.client, EPOLLOUT));
  const std::string data = noise(3 << 20, 1);
  std::string received;
  std::thread reader([&] { received = pair.server.receive(data.size()); });
  for (std::string_view left = data; !left.empty();) {
    left.remove_prefix(std::max(rsend(pair.client, left.data(), left.size(), MSG_DONTWAIT), 0L));
    while (!left.empty() && wait().empty()) ADD_FAILURE() << "No edge came";
  }
  reader.join();
  EXPECT_TRUE(received == data);
}

TEST_F(Epoll, OneShotNeedsArmingAgain) {
  add(pair.server, EPOLLOUT | EPOLLONESHOT);
  EXPECT_EQ(wait(), only(pair.server, EPOLLOUT));
  EXPECT_EQ(wait(0), Ready{});
  EXPECT_EQ(control(EPOLL_CTL_MOD, pair.server, EPOLLOUT), 0);
  EXPECT_EQ(wait(), only(pair.server, EPOLLOUT));
}

TEST_F(Epoll, RsocketsAndTheKernelsDescriptorsTakeTurns) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Ready all{{ends[1], EPOLLOUT}, {pair.client, EPOLLOUT}, {pair.server, EPOLLOUT}};
  for (const auto& [number, events] : all) add(number, events);
  EXPECT_EQ(wait(), all);
  Ready seen;
  for (int turn = 0; turn < 4; ++turn) seen.merge(wait(0, 1));
  EXPECT_EQ(seen, all);
  for (const int end : ends) close(end);
}

TEST_F(Epoll, ASocketThatDoesNotBlockConnectsAndIsAccepted) {
  const Rsocket listener(rsocket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const Name address = listener.listen();
  EXPECT_ERRNO(raccept(listener, nullptr, nullptr), EAGAIN);
  const Rsocket client(rsocket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
  add(listener, EPOLLIN | EPOLLET);
  if (client.connect(address) != 0) {
    EXPECT_EQ(errno, EINPROGRESS);
  }
  EXPECT_EQ(wait(), only(listener, EPOLLIN));
  const Rsocket server = listener.accept();
  add(client, EPOLLOUT);
  EXPECT_EQ(wait(), only(client, EPOLLOUT));
}

TEST_F(Epoll, AClosedSocketLeavesAndMistakesGetTheKernelsErrors) {
  EXPECT_ERRNO(control(EPOLL_CTL_MOD, pair.server), ENOENT);
  EXPECT_ERRNO(control(EPOLL_CTL_DEL, pair.server), ENOENT);
  add(pair.server, EPOLLOUT);
  EXPECT_ERRNO(control(EPOLL_CTL_ADD, pair.server), EEXIST);
  EXPECT_ERRNO(control(EPOLL_CTL_ADD, -1), EBADF);
  EXPECT_EQ(rfcntl(set, F_GETFD), FD_CLOEXEC);
  pair.server.close();
  EXPECT_EQ(wait(0), Ready{});
}

}  // namespace
}  // namespace weft::test
