// The formats and the credits, without a connection.
#include <deque>
#include <random>

#include "../api/fixture.hpp"
#include "weft/sdp/credits.hpp"

namespace weft::sdp {
namespace {

using namespace test;

std::string hex(Bytes bytes) {
  std::string out;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (i != 0 && i % 4 == 0) out += ' ';
    for (const int shift : {4, 0}) out += "0123456789abcdef"[int(bytes[i] >> shift) & 15];
  }
  return out;
}

TEST(Wire, GreetingsHaveTheirFieldsInPlace) {
  const Greeting greeting{16, 0x10000};
  const auto hello = encode_hello(greeting, false);
  EXPECT_EQ(hex(hello), "00000010 00000020 00000000 00000000 22400001 00010000 00010000 00000000");
  const auto ack = encode_hello_ack(greeting);
  EXPECT_EQ(hex(ack), "01000010 00000018 00000000 00000000 22000001 00010000");
  EXPECT_EQ(must(parse_greeting(Mid::hello, hello)), greeting);
  EXPECT_EQ(must(parse_greeting(Mid::hello_ack, ack)), greeting);
  EXPECT_EQ(code_of(parse_greeting(Mid::hello_ack, hello)), EPROTO);
  EXPECT_EQ(code_of(parse_greeting(Mid::hello, encode_hello({4, 4096}, false))), EPROTO);
  EXPECT_EQ(code_of(parse_greeting(Mid::hello, encode_hello({16, 127}, false))), EPROTO);
}

TEST(Wire, SrcAvailHasItsFieldsInPlace) {
  std::array<std::byte, 36> bytes{};
  encode_headers({Mid::source_available, {7, 8, 9}, 0x100, 0xAABBCCDD, 0x1122334455667788}, bytes);
  EXPECT_EQ(hex(bytes),
            "fe000007 00000024 00000008 00000009 00000100 aabbccdd 11223344 55667788 00000000");
  const Message message = must(parse_message(bytes));
  EXPECT_EQ(message.address, 0x1122334455667788U);
  EXPECT_EQ(message.payload.size(), 4U);
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_EQ(code_of(parse_message(Bytes(bytes).first(size))), EPROTO);
  }
}

/// One side of a model in which data holds its receive until it is read.
struct Side {
  explicit Side(std::uint16_t buffers) : credits(buffers) { credits.on_greeting(buffers); }

  bool send(Need need, Side& peer) {
    if (!credits.allow(need)) return false;
    peer.arriving.emplace_back(credits.on_send(), need);
    return true;
  }
  bool update(Side& peer) { return credits.update_is_due() && send(Need::update, peer); }
  bool receive() {
    if (arriving.empty()) return false;
    must(credits.on_receive(arriving.front().first));
    ++unread;
    if (arriving.front().second != Need::data) read();
    arriving.pop_front();
    return true;
  }
  void read() {
    if (unread == 0) return;
    --unread;
    credits.on_repost();
  }

  Credits credits;
  std::deque<std::pair<Flow, Need>> arriving;
  int unread = 0;
};

void settle(Side& one, Side& other) {
  for (int steps = 0; one.receive() || one.update(other) || other.receive() || other.update(one);) {
    ASSERT_LT(++steps, 200) << "the updates do not die down";
  }
}

TEST(Credits, UpdatesDieDownAndLeaveNobodyStuck) {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::array sides{Side(5 + seed % 12), Side(5 + seed % 12)};
    for (unsigned step = 0; step < seed % 300; ++step) {
      const unsigned who = random() % 2;
      Side& side = sides[who];
      const unsigned what = random() % 10;
      if (what < 4) side.send(what == 0 ? Need::control : Need::data, sides[1 - who]);
      if (what >= 4 && what < 8) side.receive();
      if (what == 8) side.update(sides[1 - who]);
      if (what == 9) side.read();
    }
    settle(sides[0], sides[1]);
    ASSERT_TRUE(sides[0].credits.allow(Need::control) && sides[1].credits.allow(Need::control));
    while (sides[1].unread != 0) sides[1].read();
    settle(sides[0], sides[1]);
    ASSERT_TRUE(sides[0].credits.allow(Need::data));
  }
}

}  // namespace
}  // namespace weft::sdp
