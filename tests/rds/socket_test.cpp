// Two hosts in one thread, over real connections.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "../api/fixture.hpp"
#include "protocols/rds/peer.hpp"
#include "weft/rds/rds.hpp"

namespace weft::rds {
namespace {

using namespace std::chrono_literals;
using test::bytes_of;
using test::code_of;
using test::must;
using test::text_of;

Host host_at(const char* address) { return must(Host::open(must(Address::parse(address)))); }

/// Message `number` of a stream. Most are small, and some have up to 33 fragments.
std::vector<std::byte> numbered(std::uint32_t number) {
  const std::uint32_t mixed = number * 2'654'435'761U >> 8;
  const std::size_t most = number % 1000 == 0 ? 132'000 : number % 50 == 0 ? 9000 : 200;
  std::vector<std::byte> payload(sizeof number + mixed % most);
  for (std::size_t at = 0; at < payload.size(); at += 61) payload[at] = std::byte(mixed + at);
  std::memcpy(payload.data(), &number, sizeof number);
  return payload;
}

class Rds : public testing::Test {
 protected:
  void serve(Deadline deadline) {
    std::array<pollfd, 2> watched{{{low.fd(), POLLIN}, {high.fd(), POLLIN}}};
    poll(watched.data(), watched.size(), deadline.poll_timeout());
    if (watched[0].revents != 0) must(low.dispatch());
    if (watched[1].revents != 0) must(high.dispatch());
  }

  void serve_until(const auto& done) {
    for (const Deadline deadline = test::patience; !done(); serve(deadline)) {
      if (deadline.has_passed()) throw std::runtime_error("the hosts made no progress");
    }
  }

  Datagram next(Socket& socket) {
    serve_until([&] { return socket.unread() != 0; });
    return must(socket.receive());
  }

  void exchange(Socket& from, Socket& to, Bytes payload) {
    must(from.try_send(to.address(), payload));
    const Datagram datagram = next(to);
    EXPECT_EQ(datagram.from, from.address());
    EXPECT_TRUE(std::ranges::equal(datagram.payload, payload)) << payload.size() << " bytes";
    serve_until([&] { return from.unacknowledged() == 0; });
  }

  /// Until both descriptors have stayed quiet for a while.
  void expect_rest() {
    serve_until(
        [&] { return !test::is_readable(low.fd(), 20ms) && !test::is_readable(high.fd(), 0s); });
  }

  Host low = host_at("127.0.0.1");
  Host high = host_at("127.0.0.2");
  Socket alice = must(low.bind(4000));
  Socket bob = must(high.bind(5000));
};

TEST_F(Rds, MessagesOfEverySizeKeepTheirBounds) {
  std::mt19937 random(1);
  for (const std::size_t size : {0, 1, 48, 4095, 4096, 4097, 8192, 128 << 10, 1 << 20}) {
    std::vector<std::byte> payload(size);
    for (std::byte& each : payload) each = std::byte(random());
    exchange(alice, bob, payload);
    exchange(bob, alice, payload);
  }
  expect_rest();
}

TEST_F(Rds, PortZeroAnswersAndUnboundPortsDrop) {
  for (const Address& host : {bob.address(), alice.address()}) {
    must(alice.try_send(host.with_port(77), bytes_of("to nobody")));
    must(alice.try_send(host.with_port(ping_port), bytes_of("ping")));
    const Datagram pong = next(alice);
    EXPECT_EQ(pong.from, host.with_port(ping_port));
    EXPECT_TRUE(pong.payload.empty());
  }
  Socket neighbour = must(low.bind());
  exchange(alice, neighbour, bytes_of("within one host"));
  EXPECT_EQ(bob.unread(), 0U);
}

TEST_F(Rds, MistakesAreRefused) {
  EXPECT_EQ(code_of(low.bind(4000)), EADDRINUSE);
  EXPECT_EQ(code_of(low.bind(1)), EINVAL);
  EXPECT_EQ(code_of(Host::open(Address())), EINVAL);
  EXPECT_EQ(code_of(Host::open(alice.address())), EADDRINUSE);
  const std::vector<std::byte> huge(largest_message + 1);
  EXPECT_EQ(code_of(alice.send(bob.address(), huge)), EMSGSIZE);
  EXPECT_EQ(code_of(alice.send(must(Address::parse("[::1]:5")), {})), EAFNOSUPPORT);
  EXPECT_EQ(code_of(alice.send(Address().with_port(5), {})), EDESTADDRREQ);
  EXPECT_EQ(code_of(alice.receive(1ms)), ETIMEDOUT);
}

TEST_F(Rds, AHundredThousandMessagesSurviveForcedDisconnects) {
  struct Stream {
    Socket from;
    Socket to;
    std::uint32_t sent = 0;
    std::uint32_t received = 0;
  };
  constexpr std::uint32_t each = 25'000;
  std::vector<Stream> streams;
  for (int pair = 0; pair < 2; ++pair) {
    streams.push_back({must(low.bind()), must(high.bind())});
    streams.push_back({must(high.bind()), must(low.bind())});
  }
  std::mt19937 random(9);
  std::uint32_t total = 0;
  int breaks = 0;
  const auto advance = [&](Stream& stream) {
    while (const std::optional<Datagram> datagram = stream.to.try_receive()) {
      if (datagram->from != stream.from.address() ||
          datagram->payload != numbered(stream.received)) {
        throw std::runtime_error("message " + std::to_string(stream.received) + " is wrong");
      }
      ++stream.received;
      ++total;
    }
    while (stream.sent < each && stream.from.try_send(stream.to.address(), numbered(stream.sent))) {
      ++stream.sent;
    }
    return stream.received == each && stream.from.unacknowledged() == 0;
  };
  for (bool done = false; !done; ++breaks) {
    const std::uint32_t next_break = total + random() % 2000;
    serve_until([&] {
      done = std::ranges::count_if(streams, advance) == std::ssize(streams);
      return done || total > next_break;
    });
    const auto who = random() % 3;
    if (who != 0) low.disconnect(bob.address());
    if (who != 1) high.disconnect(alice.address());
  }
  EXPECT_EQ(total, 100'000U);
  EXPECT_GE(breaks, 40);
  exchange(alice, bob, bytes_of("behind any stray duplicate"));
  exchange(bob, alice, bytes_of("behind any stray duplicate"));
  for (const Stream& stream : streams) EXPECT_EQ(stream.to.unread(), 0U);
}

TEST_F(Rds, AReceiverThatStopsReadingHoldsBoundedMemoryAndBlocksOnlyItsPort) {
  constexpr SocketOptions buffers;
  Socket idle = must(high.bind());
  std::uint32_t sent = 0;
  const auto flood = [&] {
    for (;; ++sent) {
      const int code = code_of(alice.try_send(idle.address(), numbered(sent)));
      if (code != 0) return code == ENOBUFS && alice.unacknowledged() == 0;
    }
  };
  serve_until(flood);
  const std::size_t held = idle.unread();
  EXPECT_GT(held, buffers.receive_buffer);
  EXPECT_LE(held, buffers.receive_buffer + buffers.send_buffer + cost_of(132'000));
  for (int round = 0; round < 10; ++round) {
    if (round % 2 == 1) high.disconnect(alice.address());
    exchange(alice, bob, numbered(1000 * round));
    exchange(idle, alice, bytes_of("it can still send"));
    EXPECT_EQ(code_of(alice.try_send(idle.address(), {})), ENOBUFS);
  }
  EXPECT_EQ(idle.unread(), held);
  expect_rest();

  // The news that the port is free must arrive although nothing is queued on either side.
  high.disconnect(alice.address());
  for (std::uint32_t number = 0; number < sent; ++number) {
    ASSERT_TRUE(must(idle.receive()).payload == numbered(number)) << number;
  }
  serve_until([&] { return code_of(alice.try_send(idle.address(), bytes_of("again"))) == 0; });
  EXPECT_EQ(text_of(next(idle).payload), "again");
}

TEST_F(Rds, HostsThatConnectAtOnceEndUpWithOneConnection) {
  const Address first = must(Address::parse("127.0.0.3:7"));
  const Address second = must(Address::parse("127.0.0.4:7"));
  for (int round = 0; round < 8; ++round) {
    low = host_at("127.0.0.3");
    high = host_at("127.0.0.4");
    {
      Socket one = must(low.bind(7));
      Socket other = must(high.bind(7));
      must(one.try_send(second, bytes_of("from one")));
      must(other.try_send(first, bytes_of("from the other")));
      // Rounds differ in how far each attempt gets before the other host runs.
      for (int turn = 0; turn < round % 4; ++turn)
        must((round / 4 % 2 == 0 ? low : high).dispatch());
      EXPECT_EQ(text_of(next(other).payload), "from one");
      EXPECT_EQ(text_of(next(one).payload), "from the other");
      exchange(one, other, bytes_of("and no duplicate"));
      exchange(other, one, bytes_of("and no duplicate"));
    }
    low = host_at("127.0.0.5");
    high = host_at("127.0.0.6");
  }
}

TEST_F(Rds, MessagesWaitForAHostThatStartsLateOrRestarts) {
  const Address late = must(Address::parse("127.0.0.3:7"));
  must(alice.try_send(late, bytes_of("patient")));
  serve_until([&] { return code_of(low.health(late)) == ECONNREFUSED; });
  for (int life = 0; life < 3; ++life) {
    high = host_at("127.0.0.3");
    {
      Socket carol = must(high.bind(7));
      EXPECT_EQ(text_of(next(carol).payload), "patient");
      exchange(carol, alice, bytes_of("alive"));
      serve_until([&] { return alice.unacknowledged() == 0; });
    }
    high = host_at("127.0.0.4");
    must(alice.try_send(late, bytes_of("patient")));
  }
}

TEST_F(Rds, AClosedSocketsMessagesAreCancelled) {
  const Address absent = must(Address::parse("127.0.0.3:7"));
  must(must(low.bind()).try_send(absent, bytes_of("cancelled")));
  must(alice.try_send(absent, bytes_of("kept")));
  high = host_at("127.0.0.3");
  Socket late = must(high.bind(7));
  EXPECT_EQ(text_of(next(late).payload), "kept");
}

TEST_F(Rds, GarbageEndsOnlyItsSendersConnection) {
  const Address stranger = must(Address::parse("127.0.0.3"));
  const auto ip = [](const Address& address) {
    return std::vector(ip_of(address).begin(), ip_of(address).end());
  };
  const auto fate = [&](const Address& claimed) {
    const auto hello =
        encode({.source = ip(claimed), .destination = ip(bob.address()), .credits = 64});
    Connection link = must(Connection::prepare(
        service_of(bob.address()),
        {.private_data = hello, .receive_size = largest_packet, .source = stranger}));
    must(link.start());
    for (const Deadline deadline = test::patience;
         link.state() != Connection::State::closed && !deadline.has_passed(); serve(1ms)) {
      must(link.completions().dispatch([&](Completion& done) {
        if (done.operation() == Operation::connected) must(link.send(copy_of("no header")));
      }));
    }
    return link.reason().code;
  };
  EXPECT_EQ(fate(alice.address()), ECONNREFUSED);
  EXPECT_EQ(fate(stranger), ECONNRESET);
  serve_until([&] { return code_of(high.health(stranger)) == EPROTO; });
  exchange(alice, bob, bytes_of("unharmed"));
}

}  // namespace
}  // namespace weft::rds
