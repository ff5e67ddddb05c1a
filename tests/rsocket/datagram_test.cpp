#include "sockets.hpp"

namespace weft::test {
namespace {

Rsocket datagram_socket(int family = AF_INET) { return Rsocket(rsocket(family, SOCK_DGRAM, 0)); }

void send_to(const Rsocket& from, const Name& to, std::string_view data) {
  EXPECT_EQ(rsendto(from, data.data(), data.size(), 0, to.get(), to.length), std::ssize(data));
}

/// The server echoes to whoever it says has sent.
void round_trip(const Rsocket& client, const Rsocket& server, const Name& to,
                const std::string& data) {
  send_to(client, to, data);
  std::string got(data.size() + 1, '\0');
  Name from;
  ASSERT_EQ(rrecvfrom(server, got.data(), got.size(), 0, from.out(), &from.length),
            std::ssize(data));
  EXPECT_EQ(from.port(), client.name().port());
  send_to(server, from, got.substr(0, data.size()));
  EXPECT_TRUE(client.receive(data.size() + 1) == data);
}

TEST(Datagram, KeepsItsBoundsAtEverySize) {
  for (const auto& [bound, ip] :
       {std::pair{"0.0.0.0", "10.77.0.1"}, {"::", "10.77.0.1"}, {"fd77::1", "fd77::1"}}) {
    const Rsocket server = datagram_socket(Name::of(bound).storage.sin6_family);
    const Name to = Name::of(ip, server.bind(Name::of(bound)).port());
    const Rsocket client = datagram_socket(to.storage.sin6_family);
    for (const int size : {5, 0, 1, 1000, 2024, 2025, 2040, 2041, 30'000, 7})
      round_trip(client, server, to, noise(size, size));
  }
}

TEST(Datagram, IsTruncatedToTheBuffer) {
  const Rsocket server = datagram_socket(), client = datagram_socket();
  ASSERT_EQ(client.connect(server.bind()), 0);
  client.send("first");
  std::array<char, 2> start{};
  EXPECT_EQ(rrecv(server, start.data(), start.size(), MSG_PEEK | MSG_TRUNC), 5);
  iovec part{start.data(), start.size()};
  msghdr message{.msg_iov = &part, .msg_iovlen = 1};
  EXPECT_EQ(rrecvmsg(server, &message, 0), 2);
  EXPECT_EQ(message.msg_flags, MSG_TRUNC);
  EXPECT_EQ(server.receive(9, MSG_DONTWAIT), std::strerror(EAGAIN));
}

TEST(Datagram, AConnectedSocketHearsOnlyItsPeer) {
  const Rsocket server = datagram_socket(), friendly = datagram_socket();
  const Rsocket stranger = datagram_socket();
  const Name name = server.bind();
  round_trip(stranger, server, name, "hello");
  ASSERT_EQ(server.connect(friendly.bind()), 0);
  send_to(stranger, name, "stranger");
  send_to(friendly, name, "friend");
  EXPECT_EQ(server.receive(9), "friend");
}

TEST(Datagram, ReachesAServerThatHasRestarted) {
  const Rsocket client = datagram_socket();
  Rsocket first = datagram_socket();
  const Name name = first.bind();
  round_trip(client, first, name, "hello");
  first.close();
  const Rsocket second = datagram_socket();
  second.bind(name);
  EXPECT_TRUE(eventually([&] {
    send_to(client, name, "again");
    return second.poll(POLLIN, 50) == POLLIN;
  }));
  EXPECT_EQ(second.receive(9), "again");
}

TEST(Datagram, MisuseGetsTheErrnoOfUdp) {
  const Rsocket client = datagram_socket();
  EXPECT_ERRNO(rsend(client, "x", 1, 0), EDESTADDRREQ);
  EXPECT_ERRNO(rlisten(client, 1), EOPNOTSUPP);
  ASSERT_EQ(client.connect(Name::of("10.77.0.1", 9)), 0);
  EXPECT_ERRNO(rsend(client, noise(70'000, 1).data(), 70'000, 0), EMSGSIZE);
  client.send("anyone?");
  EXPECT_EQ(client.receive(1), std::strerror(ECONNREFUSED));
}

}  // namespace
}  // namespace weft::test
