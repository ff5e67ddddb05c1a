// An iWARP connection as scripts of bytes.
#include "harness/iwarp_pair.hpp"
#include "wire/crc32c.hpp"

namespace weft::test {
namespace {

using wire::DdpHeader;
using wire::Rdmap;

Bytes frame(DdpHeader header, std::span<const std::byte> payload) {
  header.length = payload.size();
  Bytes bytes(header.frame_size());
  header.encode(bytes.data());
  std::ranges::copy(payload, bytes.data() + header.size());
  const std::size_t covered = bytes.size() - wire::crc_size;
  wire::store_crc(&bytes[covered], wire::crc32c(0, {bytes.data(), covered}));
  return bytes;
}
Bytes frame(const DdpHeader& header, std::size_t length = 8) {
  return frame(header, Bytes(length));
}

Bytes operator+(Bytes first, const Bytes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

struct IwarpStream : IwarpPair {
  void post_one_of_each(std::uint32_t length) {
    bob.node.post_receive(length);
    bob.node.post_receive();
    bob.node.word(40'000) = 40;
    alice.node.post({.length = length});
    alice.node.post({IBV_WR_RDMA_WRITE_WITH_IMM, length, 1, 20'000});
    alice.node.post({IBV_WR_RDMA_READ, length, 20'001, 0});
    alice.node.post({IBV_WR_ATOMIC_FETCH_AND_ADD, 8, 40'000, 40'000, 0, 2});
  }

  void expect_one_of_each(std::uint32_t length) {
    ASSERT_EQ(alice.node.sent(), successes(4));
    ASSERT_EQ(bob.node.received(), successes(2));
    EXPECT_EQ(std::tuple(bob.node.last_receive.imm_data, bob.node.last_receive.byte_len),
              std::tuple(immediate, length));
    EXPECT_TRUE(same(bob.node.memory(0, length), alice.node.memory(0, length)));
    EXPECT_TRUE(same(bob.node.memory(20'000, length), alice.node.memory(1, length)));
    EXPECT_TRUE(same(alice.node.memory(20'001, length), alice.node.memory(0, length)));
    EXPECT_EQ(std::tuple(alice.node.word(40'000), bob.node.word(40'000)), std::tuple(40U, 42U));
  }

  /// What Bob, with one receive of 16 bytes, answers to `bytes`.
  std::string verdict_on(const Bytes& bytes) {
    connect();
    bob.node.post_receive(16);
    const Bytes before = copy_of(bob.node.memory(16, Node::region_size - 16));
    bob.stream->deliver(bytes);
    EXPECT_TRUE(same(before, bob.node.memory(16, Node::region_size - 16)));
    const Bytes& output = bob.stream->output;
    if (output.empty() || DdpHeader::parse(output.data()).opcode != Rdmap::terminate) return "none";
    EXPECT_EQ(bob.node.qp().state(), IBV_QPS_ERR);
    return wire::digits_of(
        wire::parse_terminate(std::span(output).subspan(DdpHeader::untagged_size)).code);
  }
};

TEST_F(IwarpStream, TheFirstSendHasTheBytesOfTheRfcs) {
  connect();
  alice.node.memory()[0] = std::byte{'A'};
  alice.node.post({.length = 1});
  EXPECT_EQ(hex(alice.stream->output),
            squeezed("0013 4143 00000000 00000000 00000001 00000000 41 000000 f1967199"));
}

TEST_F(IwarpStream, ResumesAtAnyByte) {
  for (const bool crc : {false, true}) {
    for (std::uint32_t length = 0; length < 14; ++length) {
      for (std::size_t step = 1; step < 45; ++step) {
        SCOPED_TRACE(testing::Message() << length << " bytes in steps of " << step);
        connect(crc);
        Dice(step).fill(alice.node.memory(0, 16));
        post_one_of_each(length);
        settle(step);
        expect_one_of_each(length);
      }
    }
  }
}

TEST_F(IwarpStream, SurvivesShortWritesOfLargeMessages) {
  Dice dice(1);
  for (int round = 0; round < 60; ++round) {
    connect(round % 2 == 0);
    alice.stream->capacity = 1 + dice.below(9000);
    bob.stream->capacity = 1 + dice.below(9000);
    const std::uint32_t length = 15'000 + dice.below(4990);
    dice.fill(alice.node.memory(0, 20'000));
    post_one_of_each(length);
    settle(100 + dice.below(5000));
    expect_one_of_each(length);
  }
}

// The kernel pauses at any byte of what it is given, and the owner may change a word meanwhile.
TEST_F(IwarpStream, TheStreamNeverCopiesFromTheSourceOfARead) {
  for (const bool crc : {false, true}) {
    connect(crc);
    constexpr std::uint32_t length = 16'000;
    const auto source = bob.node.memory(0, length);
    std::ranges::fill(source, std::byte{1});
    bob.stream->before_write = [&] { source[0] = std::byte{2}; };
    alice.node.post({IBV_WR_RDMA_READ, length, 0, 0});
    settle();
    ASSERT_EQ(alice.node.sent(), successes(1));
    EXPECT_EQ(source[0], std::byte{2});
    EXPECT_TRUE(same(alice.node.memory(0, length), Bytes(length, std::byte{1})));
  }
}

TEST_F(IwarpStream, ASendCompletesOnlyWhenTheStreamHasAllOfIt) {
  connect();
  alice.stream->capacity = 31;
  bob.node.post_receive();
  alice.node.post({});
  EXPECT_EQ(alice.node.sent(), successes(0));
  settle();
  EXPECT_EQ(alice.node.sent(), successes(1));
}

TEST_F(IwarpStream, AResponderSendsNothingBeforeTheOpeningWhichUsesNoReceive) {
  for (const Opening opening : {Opening::write, Opening::send}) {
    connect(true, opening);
    alice.node.post_receive();
    bob.node.post({});
    EXPECT_TRUE(bob.stream->output.empty());
    settle();
    EXPECT_EQ(alice.node.received(), successes(1));
    bob.node.post_receive();
    alice.node.post({});
    settle();
    EXPECT_EQ(bob.node.received(), successes(1));
  }
}

TEST_F(IwarpStream, EachFaultHasItsTerminateCode) {
  const std::uint32_t key = bob.node.key();
  const std::uint64_t end = Node::iova + Node::region_size;
  const auto write = [](std::uint32_t stag, std::uint64_t offset) {
    return frame({.opcode = Rdmap::write, .stag = stag, .offset = offset});
  };
  const auto read = [](std::uint32_t stag, std::uint64_t offset, std::uint32_t msn = 1) {
    return frame({.opcode = Rdmap::read_request, .msn = msn},
                 wire::encode_body(wire::ReadRequest{1, 0, 8, stag, offset}));
  };
  const auto atomic = [&](std::uint8_t operation, std::uint64_t offset) {
    return frame({.opcode = Rdmap::atomic_request, .msn = 1},
                 wire::encode_body(wire::AtomicRequest{operation, 1, key, offset}));
  };
  const Bytes send = frame({.opcode = Rdmap::send, .msn = 1});
  Bytes spoiled = write(key, end - 8);
  spoiled[17] = std::byte{1};

  const std::pair<Bytes, const char*> cases[]{
      {send, "none"},
      {write(key + 1, Node::iova), "1/1/0"},
      {write(key, end - 7), "1/1/1"},
      {write(key, ~std::uint64_t{3}), "1/1/3"},
      {frame({.opcode = Rdmap::write, .ddp_version = 2}), "1/1/4"},
      {read(key + 1, Node::iova), "0/1/0"},
      {read(key, end - 7), "0/1/1"},
      {read(key, ~std::uint64_t{3}), "0/1/4"},
      {read(key, Node::iova) + read(key, Node::iova, 2) + read(key, Node::iova, 3), "1/2/2"},
      {frame({.opcode = Rdmap::send_invalidate, .stag = key, .msn = 1}), "0/1/9"},
      {frame({.opcode = Rdmap::send, .rdmap_version = 0, .msn = 1}), "0/2/5"},
      {frame({.opcode = Rdmap{12}, .msn = 1}), "0/2/6"},
      {frame({.opcode = Rdmap::send, .tagged = true}), "0/2/6"},
      {frame({.opcode = Rdmap::read_response, .stag = key, .offset = Node::iova}), "0/2/6"},
      {frame({.opcode = Rdmap::atomic_response, .msn = 1}, 12), "0/2/6"},
      {atomic(1, end - 8), "0/2/6"},
      {atomic(0, end - 12), "0/2/7"},
      {atomic(0, end), "0/1/1"},
      {frame({.opcode = Rdmap::read_request, .msn = 1}, 27), "0/2/255"},
      {Bytes(8), "0/2/255"},
      {frame({.opcode = Rdmap::send, .queue = 4, .msn = 1}), "1/2/1"},
      {send + frame({.opcode = Rdmap::send, .msn = 2}), "1/2/2"},
      {frame({.opcode = Rdmap::send, .msn = 2}), "1/2/3"},
      {frame({.opcode = Rdmap::send, .msn = 1, .offset = 4}), "1/2/4"},
      {frame({.opcode = Rdmap::send, .msn = 1}, 17), "1/2/5"},
      {frame({.opcode = Rdmap::send, .ddp_version = 0, .msn = 1}), "1/2/6"},
      {spoiled, "2/0/2"},
      {frame({.opcode = Rdmap::terminate, .msn = 9}, 200), "none"}};
  for (const auto& [bytes, verdict] : cases) EXPECT_EQ(verdict_on(bytes), verdict) << hex(bytes);
}

TEST_F(IwarpStream, AResponseMustFitItsRead) {
  const std::pair<DdpHeader, std::size_t> responses[]{
      {{.opcode = Rdmap::read_response, .stag = alice.node.key(), .offset = Node::iova}, 8},
      {{.opcode = Rdmap::read_response, .stag = 1}, 9},
      {{.opcode = Rdmap::read_response, .stag = 1}, 7},
      {{.opcode = Rdmap::read_response, .last = false, .stag = 1, .offset = 1}, 4}};
  const Bytes before = copy_of(alice.node.memory());
  for (const auto& [header, length] : responses) {
    connect();
    alice.node.post({IBV_WR_RDMA_READ});
    alice.stream->deliver(frame(header, length));
    EXPECT_EQ(alice.node.sent(), Statuses{IBV_WC_WR_FLUSH_ERR});
    EXPECT_EQ(alice.node.events(), std::vector{IBV_EVENT_QP_ACCESS_ERR});
  }
  EXPECT_TRUE(same(before, alice.node.memory()));
}

TEST_F(IwarpStream, ATerminateFollowsAFrameThatWasWrittenInPart) {
  connect(false);
  bob.stream->capacity = 1000;
  alice.node.post({IBV_WR_RDMA_READ, 30'000});
  alice.pass_to(bob);
  alice.node.post({});
  settle();
  EXPECT_TRUE(same(alice.node.memory(0, 30'000), bob.node.memory(0, 30'000)));
  EXPECT_EQ(alice.node.events(), std::vector{IBV_EVENT_QP_REQ_ERR});
}

TEST_F(IwarpStream, ARegionThatGoesInMidFrameIsNotWrittenAgain) {
  connect(false);
  alice.node.post({IBV_WR_RDMA_WRITE, 30'000});
  alice.pass_to(bob, 100);
  bob.node.deregister();
  const Bytes before = copy_of(bob.node.memory());
  settle();
  EXPECT_TRUE(same(before, bob.node.memory()));
  EXPECT_EQ(alice.node.events(), std::vector{IBV_EVENT_QP_ACCESS_ERR});
}

TEST_F(IwarpStream, ASpoiledStreamStaysWithinItsRegion) {
  Dice dice(2);
  for (int round = 0; round < 2000; ++round) {
    connect(false);
    post_one_of_each(dice.one_of<std::uint32_t>({0, 5, 40, 17'000}));
    for (const IwarpSide* side : {&alice, &bob}) {
      Bytes& output = side->stream->output;
      for (int count = dice.below(3); count > 0 && !output.empty(); --count) {
        const std::size_t reach =
            dice.percent(50) ? std::min<std::size_t>(output.size(), 24) : output.size();
        output[dice.below(reach)] ^= static_cast<std::byte>(1 << dice.below(8));
      }
      side->pass_to(side == &alice ? bob : alice);
    }
    settle();
  }
  EXPECT_TRUE(alice.node.surroundings_intact() && bob.node.surroundings_intact());
}

}  // namespace
}  // namespace weft::test
