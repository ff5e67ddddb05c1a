// Connections, their data and their options.
#include <netinet/tcp.h>

#include "sockets.hpp"

namespace weft::test {
namespace {

TEST(Connect, BothEndsKnowBothNames) {
  for (const char* const ip : {"10.77.0.1", "fd77::1"}) {
    const int family = Name::of(ip).storage.sin6_family;
    const Rsocket listener(rsocket(family, SOCK_STREAM, 0));
    const Rsocket client(rsocket(family, SOCK_STREAM, 0));
    const Name name = listener.listen(1, Name::of(ip));
    ASSERT_EQ(client.connect(name), 0);
    Name from;
    const Rsocket server(raccept(listener, from.out(), &from.length));
    EXPECT_EQ(from.text(), client.name().text());
    EXPECT_EQ(server.name().text(), name.text());
    EXPECT_EQ(client.name(rgetpeername).text(), name.text());
    EXPECT_EQ(client.connect(name), 0);
    EXPECT_ERRNO(listener.connect(name), EINVAL);
  }
}

TEST(Connect, AnIpv6ListenerSeesAnIpv4ClientAsMapped) {
  const Rsocket listener(rsocket(AF_INET6, SOCK_STREAM, 0));
  const Rsocket client;
  ASSERT_EQ(client.connect(Name::of("10.77.0.1", listener.listen(1, Name::of("::")).port())), 0);
  EXPECT_EQ(listener.accept().name(rgetpeername).ip(), "::ffff:10.77.0.1");
}

TEST(Connect, ARefusalIsReportedOnceAndTheSocketCanTryAgain) {
  const Rsocket listener, client;
  const Name name = listener.bind();
  ASSERT_EQ(rfcntl(client, F_SETFL, O_NONBLOCK), 0);
  EXPECT_ERRNO(client.connect(name), EINPROGRESS);
  EXPECT_EQ(client.poll(POLLOUT), POLLOUT | POLLERR | POLLHUP);
  EXPECT_EQ(client.get(SOL_SOCKET, SO_ERROR), ECONNREFUSED);
  EXPECT_EQ(client.get(SOL_SOCKET, SO_ERROR), 0);

  ASSERT_EQ(rlisten(listener, 1), 0);
  ASSERT_EQ(rfcntl(client, F_SETFL, 0), 0);
  EXPECT_EQ(client.connect(name), 0);
}

// As hiredis asks.
TEST(Connect, AskedAgainItIsInProgressUntilItSucceeds) {
  const Rsocket listener, client;
  const Name name = listener.listen(1);
  ASSERT_EQ(rfcntl(client, F_SETFL, O_NONBLOCK), 0);
  while (client.connect(name) != 0) ASSERT_EQ(errno, EINPROGRESS);
  EXPECT_EQ(client.name(rgetpeername).port(), name.port());
}

TEST(Connect, ClientsBeyondTheBacklogWaitTheirTurn) {
  const Rsocket listener;
  const Name name = listener.listen(1);
  const std::array<Rsocket, 12> clients;
  for (const Rsocket& client : clients) {
    ASSERT_EQ(rfcntl(client, F_SETFL, O_NONBLOCK), 0);
    ASSERT_TRUE(client.connect(name) == 0 || errno == EINPROGRESS);
  }
  for (std::size_t count = 0; count < clients.size(); ++count) listener.accept().send("hello");
  for (const Rsocket& client : clients) {
    EXPECT_NE(client.poll(POLLIN) & POLLIN, 0);
    EXPECT_EQ(client.receive(5), "hello");
  }
}

TEST(Connect, ClosingAListenerResetsWhatItHadNotAccepted) {
  Rsocket listener;
  const Rsocket client;
  ASSERT_EQ(client.connect(listener.listen()), 0);
  ASSERT_EQ(listener.poll(POLLIN), POLLIN);
  listener.close();
  EXPECT_EQ(client.receive(1), std::strerror(ECONNRESET));
}

TEST(Misuse, GetsTheErrnoOfASocket) {
  const Rsocket idle;
  Name name;
  char byte = 0;
  EXPECT_ERRNO(rsocket(AF_UNIX, SOCK_STREAM, 0), EOPNOTSUPP);
  EXPECT_ERRNO(rsocket(AF_INET, SOCK_SEQPACKET, 0), EOPNOTSUPP);
  EXPECT_ERRNO(rrecv(STDIN_FILENO, &byte, 1, 0), EBADF);
  EXPECT_ERRNO(rclose(-1), EBADF);
  EXPECT_ERRNO(rrecv(idle, &byte, 1, 0), ENOTCONN);
  EXPECT_ERRNO(rsend(idle, &byte, 1, MSG_OOB), EOPNOTSUPP);
  EXPECT_ERRNO(rsend(idle, nullptr, 1, 0), EFAULT);
  EXPECT_ERRNO(raccept(idle, nullptr, nullptr), EINVAL);
  EXPECT_ERRNO(rshutdown(idle, SHUT_RDWR), ENOTCONN);
  EXPECT_ERRNO(rgetpeername(idle, name.out(), &name.length), ENOTCONN);
  EXPECT_ERRNO(rbind(idle, Name::of("10.77.0.1").get(), 4), EINVAL);
  EXPECT_ERRNO(idle.connect(Name::of("::1", 9)), EAFNOSUPPORT);
  EXPECT_ERRNO(rsetsockopt(idle, IPPROTO_TCP, TCP_CORK, &name, sizeof(int)), ENOPROTOOPT);
  EXPECT_ERRNO(rsetsockopt(idle, SOL_SOCKET, SO_RCVBUF, &byte, 1), EINVAL);
}

TEST(Options, AreClampedInheritedAndThenFixed) {
  const auto [client, server] = connected([](const Rsocket& end) {
    end.set(SOL_SOCKET, SO_RCVBUF, 10'000);
    end.set(SOL_RDMA, RDMA_SQSIZE, 1);
    end.set(SOL_RDMA, RDMA_IOMAPSIZE, 600);
    end.set(IPPROTO_TCP, TCP_NODELAY, 5);
  });
  server.set(SOL_SOCKET, SO_RCVBUF, 50'000);
  EXPECT_EQ(server.get(SOL_SOCKET, SO_RCVBUF), 20'000);
  EXPECT_EQ(server.get(SOL_RDMA, RDMA_SQSIZE), 16);
  EXPECT_EQ(server.get(SOL_RDMA, RDMA_IOMAPSIZE), 512);
  EXPECT_EQ(server.get(IPPROTO_TCP, TCP_NODELAY), 1);
  EXPECT_EQ(server.get(SOL_SOCKET, SO_TYPE), SOCK_STREAM);
  const int size = 64;
  EXPECT_ERRNO(rsetsockopt(server, SOL_RDMA, RDMA_SQSIZE, &size, sizeof size), EINVAL);
}

void send_in_random_pieces(const Rsocket& to, std::string_view data, unsigned seed) {
  std::mt19937 random(seed);
  while (!data.empty()) {
    const std::string_view piece = data.substr(0, random() % (2U << random() % 17));
    const std::size_t cut = piece.size() / 3;
    auto* const start = const_cast<char*>(piece.data());
    const std::array parts{iovec{start, cut}, iovec{}, iovec{start + cut, piece.size() - cut}};
    ASSERT_EQ(rwritev(to, parts.data(), parts.size()), std::ssize(piece));
    data.remove_prefix(piece.size());
  }
  EXPECT_EQ(rshutdown(to, SHUT_WR), 0);
}

std::string receive_in_random_pieces(const Rsocket& from, unsigned seed) {
  std::mt19937 random(seed);
  for (std::string all;;) {
    std::string first(random() % 100, '\0');
    std::string second(1 + random() % (2U << random() % 17), '\0');
    const std::array parts{iovec{first.data(), first.size()}, iovec{second.data(), second.size()}};
    const ssize_t count = rreadv(from, parts.data(), parts.size());
    if (count <= 0) return all;
    all += (first + second).substr(0, count);
  }
}

TEST(Data, FourThreadsMoveRandomPiecesBothWays) {
  // Each gives the buffer size, the queue size and the number of bytes.
  for (const std::array sizes : {std::array{1, 16, 200'000}, std::array{33'333, 17, 1'000'000},
                                 std::array{500'000, 384, 6'000'000}}) {
    const Pair pair = connected([&](const Rsocket& end) {
      for (const int name : {SO_SNDBUF, SO_RCVBUF}) end.set(SOL_SOCKET, name, sizes[0]);
      for (const int name : {RDMA_SQSIZE, RDMA_RQSIZE}) end.set(SOL_RDMA, name, sizes[1]);
    });
    const std::string there = noise(sizes[2], 1);
    const std::string back = noise(sizes[2], 2);
    const std::jthread one([&] { send_in_random_pieces(pair.client, there, 3); });
    const std::jthread two([&] { send_in_random_pieces(pair.server, back, 4); });
    const std::jthread three(
        [&] { EXPECT_TRUE(receive_in_random_pieces(pair.server, 5) == there); });
    EXPECT_TRUE(receive_in_random_pieces(pair.client, 6) == back);
  }
}

TEST(Data, SequenceNumbersWrap) {
  const Pair pair = connected();
  const std::string data = noise(70'000, 1);
  const std::jthread writer([&] {
    for (const char& byte : data) pair.client.send({&byte, 1});
  });
  EXPECT_TRUE(pair.server.receive(data.size()) == data);
}

TEST(Data, APeekLeavesItThere) {
  const auto [client, server] = connected();
  EXPECT_EQ(server.receive(1, MSG_DONTWAIT), std::strerror(EAGAIN));
  client.send("weft");
  EXPECT_EQ(server.receive(2, MSG_PEEK), "we");
  EXPECT_EQ(server.receive(9, 0), "weft");
}

TEST(Data, AReaderThatStopsHoldsUpTheWriter) {
  const auto [client, server] =
      connected([](const Rsocket& end) { end.set(SOL_SOCKET, SO_RCVBUF, 8192); });
  const std::string data = noise(100'000, 1);
  std::size_t sent = 0;
  while (sent < 16384 && client.poll(POLLOUT) == POLLOUT)
    sent += rsend(client, &data[sent], data.size() - sent, MSG_DONTWAIT);
  EXPECT_EQ(sent, 16384);
  EXPECT_ERRNO(rsend(client, data.data(), 1, MSG_DONTWAIT), EAGAIN);
  EXPECT_EQ(client.poll(POLLOUT, 0), 0);
  EXPECT_TRUE(server.receive(8192) == data.substr(0, 8192));
  EXPECT_EQ(client.poll(POLLOUT), POLLOUT);
}

TEST(Ending, AHalfClosedSocketStillReceives) {
  const auto [client, server] = connected();
  client.send("question");
  ASSERT_EQ(rshutdown(client, SHUT_WR), 0);
  EXPECT_ERRNO(rsend(client, "x", 1, 0), EPIPE);
  EXPECT_EQ(server.receive(99), "question");
  EXPECT_EQ(server.poll(POLLIN | POLLRDHUP), POLLIN | POLLRDHUP);
  server.send("answer");
  ASSERT_EQ(rshutdown(server, SHUT_WR), 0);
  EXPECT_EQ(client.receive(99), "answer");
  EXPECT_EQ(client.poll(0), POLLHUP);
}

TEST(Ending, DataOutlivesTheSocketThatSentIt) {
  auto [client, server] = connected();
  const std::string data = noise(400'000, 1);
  client.send(data);
  client.close();
  EXPECT_EQ(server.poll(POLLRDHUP), POLLRDHUP);
  EXPECT_TRUE(server.receive(data.size() + 1) == data);
  EXPECT_EQ(server.poll(POLLIN), POLLIN | POLLHUP);
  EXPECT_EQ(server.receive(1), "");
  EXPECT_ERRNO(rsend(server, "x", 1, 0), EPIPE);
}

TEST(Ending, ALingerOfZeroResets) {
  auto [client, server] = connected();
  client.set(SOL_SOCKET, SO_LINGER, linger{1, 0});
  client.close();
  EXPECT_EQ(server.receive(1), std::strerror(ECONNRESET));
  EXPECT_EQ(server.receive(1), "");
}

TEST(Mapping, WritesLandAtTheirOffsetsAndNowhereElse) {
  const auto [client, server] =
      connected([](const Rsocket& end) { end.set(SOL_RDMA, RDMA_IOMAPSIZE, 2); });
  std::string low(200'000, '.');
  std::string high(8, '.');
  ASSERT_EQ(riomap(server, low.data(), low.size(), PROT_WRITE, 0, 100), 100);
  EXPECT_ERRNO(riomap(server, high.data(), high.size(), PROT_WRITE, 0, 99), EEXIST);
  ASSERT_EQ(riomap(server, high.data(), high.size(), PROT_WRITE, 0, 200'100), 200'100);
  EXPECT_ERRNO(riomap(server, high.data(), 1, PROT_WRITE, 0, 0), ENOMEM);
  server.send("!");
  ASSERT_EQ(client.receive(1), "!");

  const std::string data = noise(200'100, 1);
  EXPECT_EQ(riowrite(client, data.data(), data.size(), 101, 0), 200'007);
  EXPECT_ERRNO(ssize_t(riowrite(client, "x", 1, 99, 0)), EINVAL);
  client.send("!");
  ASSERT_EQ(server.receive(1), "!");
  EXPECT_TRUE(low + high == "." + data.substr(0, 200'007));

  ASSERT_EQ(riounmap(server, high.data(), high.size()), 0);
  EXPECT_ERRNO(riounmap(server, high.data(), high.size()), EINVAL);
  server.send("!");
  ASSERT_EQ(client.receive(1), "!");
  EXPECT_ERRNO(ssize_t(riowrite(client, "x", 1, 200'100, 0)), EINVAL);
  EXPECT_EQ(riounmap(server, low.data(), low.size()), 0);
}

}  // namespace
}  // namespace weft::test
