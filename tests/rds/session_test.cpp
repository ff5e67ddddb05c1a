// The formats, and sessions joined by hand.
#include "protocols/rds/session.hpp"

#include <gtest/gtest.h>

#include <random>

#include "../api/fixture.hpp"
#include "protocols/rds/port_table.hpp"

namespace weft::rds {
namespace {

using test::bytes_of;
using test::code_of;
using test::must;
using Packet = std::vector<std::byte>;

std::string hex(Bytes bytes) {
  std::string text;
  for (const std::byte each : bytes) {
    text += "0123456789abcdef"[std::to_integer<int>(each >> 4)];
    text += "0123456789abcdef"[std::to_integer<int>(each) & 15];
  }
  return text;
}

Packet packet_of(const Header& header, std::size_t payload = 0) {
  Packet packet(Header::size + payload);
  encode(header, std::span(packet).first<Header::size>());
  return packet;
}

struct Side final : Session::Ports {
  explicit Side(std::uint64_t first_sequence = 1) : session(*this, first_sequence) {
    session.connect({}, false);
  }
  Status deliver(Message&& message) override {
    delivered.emplace_back(test::text_of(message.payload));
    return {};
  }
  void release(Port /*source*/, std::size_t /*cost*/) override { ++released; }
  const CongestionMap& congestion() const override { return map; }

  Packet next() {
    std::array<std::byte, largest_packet> out{};
    return {out.begin(), out.begin() + session.write_packet(out).size};
  }
  std::vector<Header> drain(Side* to = nullptr) {
    std::vector<Header> headers;
    while (session.has_packet()) {
      const Packet packet = next();
      headers.push_back(must(parse_header(packet)));
      if (to != nullptr) must(to->session.receive(packet));
    }
    return headers;
  }

  CongestionMap map;
  Session session;
  std::vector<std::string> delivered;
  std::size_t released = 0;
};

TEST(RdsWire, AHeaderHasLinuxsLayoutAndChecksum) {
  const Header header{0x0102, 3, 0x1001, 4000, 5000, Header::ack_wanted, 9};
  Packet packet = packet_of(header);
  EXPECT_EQ(hex(packet),
            "0000000000000102"
            "0000000000000003"
            "00001001"
            "0fa0"
            "1388"
            "0209"
            "00000000"
            "c9c8" +
                std::string(32, '0'));
  EXPECT_EQ(must(parse_header(packet)), header);
  packet[40] ^= std::byte{1};
  EXPECT_EQ(code_of(parse_header(packet)), EPROTO);
  packet[30] = packet[31] = std::byte{};
  EXPECT_EQ(must(parse_header(packet)), header);
  packet.pop_back();
  EXPECT_EQ(code_of(parse_header(packet)), EPROTO);
}

TEST(RdsWire, AHelloHasLinuxsLayoutAndVersions) {
  Packet bytes = encode({Packet(4, std::byte{1}), Packet(4, std::byte{2}), 0x0301, 256});
  EXPECT_EQ(hex(bytes), "0101010102020202030100030000000000000000000000000000010000000000");
  bytes[8] = std::byte{4};
  EXPECT_EQ(must(parse_hello(bytes, 4)).version, 0x0401);
  bytes[12] = std::byte{1};
  EXPECT_EQ(code_of(parse_hello(bytes, 4)), EPROTONOSUPPORT);
  bytes[12] = bytes[8] = std::byte{};
  EXPECT_EQ(code_of(parse_hello(bytes, 4)), EPROTONOSUPPORT);
  EXPECT_EQ(code_of(parse_hello(bytes, 16)), EPROTO);
}

TEST(RdsSession, MalformedMessagesAreRefused) {
  const auto verdict = [](const std::vector<Packet>& packets) {
    Side side;
    Status status;
    for (const Packet& packet : packets) status = side.session.receive(packet);
    EXPECT_TRUE(side.delivered.empty());
    return code_of(status);
  };
  EXPECT_EQ(verdict({packet_of({1, 0, largest_message + 1, 2, 2}, 4096)}), EMSGSIZE);
  EXPECT_EQ(verdict({packet_of({1, 0, 5000, 2, 2}, 4095)}), EPROTO);
  EXPECT_EQ(verdict({packet_of({1, 0, 10, 2, 2}, 11)}), EPROTO);
  EXPECT_EQ(verdict({packet_of({1, 0, 4097, 2, 2}, 4096), packet_of({2, 0, 4097, 2, 2}, 1)}),
            EPROTO);
  EXPECT_EQ(verdict({packet_of({0, 0, 8, 0, 0, Header::congestion_map}, 8)}), EPROTO);
}

TEST(RdsSession, NoAcknowledgementOvertakesTheCongestionMap) {
  Side side;
  side.drain();
  side.session.queue(2, 2, Packet(3 * fragment_size));
  side.next();
  must(side.session.receive(packet_of({7, 0, 0, 2, 2, Header::ack_wanted})));
  side.session.on_congestion_change();
  std::vector<std::uint64_t> acks;
  for (const Header& header : side.drain()) acks.push_back(header.ack);
  EXPECT_EQ(acks, (std::vector<std::uint64_t>{0, 0, 0, 7}));
}

TEST(RdsSession, APeerThatRestartsAtSequenceOneIsHeardAndNotFalselyAcknowledged) {
  Side side;
  must(side.session.receive(packet_of({900, 0, 0, 2, 2, Header::ack_wanted})));
  Side restarted;
  side.session.connect({}, false);
  restarted.session.queue(2, 2, bytes_of("new"));
  for (const Header& header : side.drain()) EXPECT_EQ(header.ack, 0U);
  restarted.drain(&side);
  EXPECT_EQ(side.delivered.back(), "new");
}

TEST(RdsSession, CancellingFinishesTheMessageThatHasBegunAndSparesOtherPorts) {
  Side sender;
  Side receiver;
  sender.drain(&receiver);
  sender.session.queue(2, 9, Packet(fragment_size + 1));
  sender.session.queue(2, 9, bytes_of("cancelled"));
  sender.session.queue(3, 9, bytes_of("kept"));
  must(receiver.session.receive(sender.next()));
  sender.session.cancel(2);
  EXPECT_EQ(sender.session.backlog(), cost_of(4));
  sender.drain(&receiver);
  receiver.drain(&sender);
  EXPECT_EQ(receiver.delivered, (std::vector<std::string>{std::string(4097, 0), "kept"}));
  EXPECT_EQ(sender.released, 1U);
}

TEST(RdsSession, APeerThatAcknowledgesNoPongGetsOnlySoMany) {
  Side side;
  side.drain();
  for (std::uint64_t sequence = 1; sequence < 3000; ++sequence) {
    must(side.session.receive(packet_of({sequence, 0, 0, 5, ping_port})));
  }
  EXPECT_EQ(side.drain().size(), Session::most_pongs);
}

/// Packets go and arrive in a random order of turns, and are lost when the connection breaks.
TEST(RdsSession, FewCreditsAreNeverOverdrawnAndNeverDeadlock) {
  for (std::uint32_t seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    const std::uint32_t depth = 3 + seed % 10;
    std::array<Side, 2> sides;
    std::array<std::deque<Packet>, 2> wires;
    std::array<std::vector<std::string>, 2> sent;
    const auto is_busy = [&](int side) {
      return sides[side].session.has_packet() || !wires[side].empty();
    };
    for (int step = 0; step < 1000 || is_busy(0) || is_busy(1); ++step) {
      ASSERT_LT(step, 100'000) << seed;
      const int side = random() % 2;
      if (step == 0 || (step < 1000 && random() % 200 == 0)) {
        wires = {};
        for (const int each : {0, 1}) sides[each].session.connect({depth, depth}, each == side);
      } else if (step < 1000 && random() % 20 == 0) {
        sent[side].push_back(std::to_string(step) + std::string(random() % 10'000, 'x'));
        sides[side].session.queue(2, 2, bytes_of(sent[side].back()));
      } else if (random() % 3 != 0 && sides[side].session.has_packet()) {
        wires[side].push_back(sides[side].next());
        ASSERT_LE(wires[side].size(), depth) << seed;
      } else if (!wires[side].empty()) {
        must(sides[1 - side].session.receive(wires[side].front()));
        wires[side].pop_front();
      }
    }
    for (const int side : {0, 1}) {
      ASSERT_TRUE(sides[1 - side].delivered == sent[side]) << seed;
      ASSERT_EQ(sides[side].released, sent[side].size()) << seed;
    }
  }
}

TEST(RdsPorts, AHostThatIgnoresCongestionIsCutOffAlone) {
  PortTable ports([] {});
  must(ports.bind(9, {.receive_buffer = 0}));
  const Address rude = must(Address::parse("10.77.0.2:5"));
  const Packet large(largest_message);
  int accepted = 0;
  while (accepted < 100 && ports.deliver(9, {rude, large})) ++accepted;
  EXPECT_EQ(accepted, 16);
  must(ports.deliver(9, {must(Address::parse("10.77.0.3:5")), large}));
  while (ports.take(9)) {
  }
  must(ports.deliver(9, {rude, large}));
}

}  // namespace
}  // namespace weft::rds
