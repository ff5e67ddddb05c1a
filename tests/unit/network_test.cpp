// What only a network needs: packets as bytes, the ICRC, and a requester that paces itself.
#include "harness/pair.hpp"
#include "wire/crc32.hpp"
#include "wire/icrc.hpp"
#include "wire/packet.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;
using wire::Operation;
using wire::Service;

wire::Envelope envelope_with(std::uint16_t identification) {
  return {IpAddress::from_v4(from_hex("c0000201").data()),
          IpAddress::from_v4(from_hex("c0000202").data()), 0xC000, identification};
}

TEST(Icrc, MatchesKnownVectors) {
  Bytes packet = from_hex("0400ffff 00000011 80000001 77656674 00000000");
  wire::seal(envelope_with(0), packet);
  EXPECT_EQ(hex(std::span(packet).last(4)), "007f8cf1");
  wire::seal(envelope_with(1), packet);
  EXPECT_EQ(hex(std::span(packet).last(4)), "a97405bf");
}

TEST(Icrc, IsTheSameOnEveryProcessorAtEveryLength) {
  Dice dice(2);
  for (std::uint32_t length = 0; length <= 4200; length += 4) {
    wire::crc32::Head head;
    std::ranges::copy(dice.bytes(head.size()), head.begin());
    const Bytes bytes = dice.bytes(length + dice.below(64));
    const auto body = std::span(bytes).last(length);
    ASSERT_EQ(wire::crc32::of(head, body), wire::crc32::portably_of(head, body)) << length;
    for (const auto source : {body, std::span(bytes).first(length)}) {
      Bytes copy(length + 1);
      ASSERT_EQ(wire::crc32::of_copy(head, source, copy.data() + 1),
                wire::crc32::portably_of(head, source));
      ASSERT_TRUE(std::ranges::equal(std::span(copy).subspan(1), source)) << length;
    }
  }
}

TEST(Icrc, AcceptsAnyIdentificationAndRejectsCorruption) {
  Dice dice(1);
  wire::IcrcChecker checker;
  for (int round = 0; round < 500; ++round) {
    Bytes packet = dice.bytes(16 + 4 * dice.below(1030));
    wire::seal(envelope_with(dice.below(65536)), packet);
    ASSERT_TRUE(checker.accepts(envelope_with(0), packet));
    // Byte 4 holds the congestion bits, which routers may change.
    packet[5 + dice.below(packet.size() - 5)] ^= std::byte{1} << dice.below(8);
    ASSERT_FALSE(checker.accepts(envelope_with(0), packet));
  }
}

void expect_on_the_wire(wire::Run run, const std::string& golden) {
  run.dest_qp = {0x123456};
  run.psn = {0xABCDEF};
  const wire::PacketLayout layout(run);
  Bytes bytes(layout.size());
  layout.write(bytes.data(), run);
  EXPECT_EQ(hex(bytes), squeezed(golden));

  const auto parsed = wire::parse_packet(bytes);
  ASSERT_TRUE(parsed);
  EXPECT_EQ(parsed->run.length, run.length);
  Bytes again(bytes.size());
  wire::PacketLayout(parsed->run).write(again.data(), parsed->run);
  EXPECT_EQ(hex(again), hex(bytes));
}

TEST(Packets, HaveTheStandardLayout) {
  constexpr std::uint8_t only = wire::Run::first | wire::Run::last;
  constexpr wire::Reth target{0x1122'3344'5566'7788, 0x99AA'BBCC, 1};
  expect_on_the_wire(
      {.operation = Operation::write,
       .flags = only | wire::Run::with_immediate | wire::Run::solicited | wire::Run::ack_request,
       .length = 1,
       .immediate = htobe32(0x0102'0304),
       .reth = target},
      "0bf0ffff 00123456 80abcdef 1122334455667788 99aabbcc 00000001 01020304 00000000 00000000");
  expect_on_the_wire({.operation = Operation::compare_swap,
                      .flags = only,
                      .reth = target,
                      .operand = 7,
                      .compare = 9},
                     "1340ffff 00123456 00abcdef 1122334455667788 99aabbcc 0000000000000007 "
                     "0000000000000009 00000000");
  expect_on_the_wire({.operation = Operation::atomic_acknowledge,
                      .flags = only,
                      .syndrome = wire::ack_without_credits,
                      .msn = 5,
                      .operand = 7},
                     "1240ffff 00123456 00abcdef 1f000005 0000000000000007 00000000");
  expect_on_the_wire({.operation = Operation::read_response, .length = 4},
                     "0e40ffff 00123456 00abcdef 00000000 00000000");
  expect_on_the_wire(
      {.service = Service::ud, .flags = only, .source_qp = {0x654321}, .qkey = 0x8001'0000},
      "6440ffff 00123456 00abcdef 80010000 00654321 00000000");
}

TEST(Packets, ThatAreMalformedGiveTheReason) {
  const auto error_of = [](const std::string& digits) {
    const auto parsed = wire::parse_packet(from_hex(digits));
    return parsed ? std::nullopt : std::optional(parsed.error());
  };
  EXPECT_EQ(error_of("0a40ffff 00000011 00000000 00000000"), wire::PacketError::truncated);
  EXPECT_EQ(error_of("0441ffff 00000011 00000000 00000000"), wire::PacketError::unknown_version);
  EXPECT_EQ(error_of("04401234 00000011 00000000 00000000"), wire::PacketError::wrong_pkey);
  EXPECT_EQ(error_of("2c40ffff 00000011 00000000 00000000"), wire::PacketError::unknown_opcode);
  EXPECT_EQ(error_of("0440ffff 00000011 00000000 00 00000000"), wire::PacketError::bad_length);
}

class OverANetwork : public Pair {
 protected:
  static constexpr std::uint8_t long_timeout = 18;
  static constexpr std::uint32_t large = 150 * mtu;

  void SetUp() override {
    link.like_a_network = true;
    link.packets_per_run = FakeWire::unlimited;
    connect({.timeout = long_timeout, .retry_cnt = 1});
  }
};

TEST_F(OverANetwork, ALargeWriteWaitsForItsWindow) {
  alice.post({IBV_WR_RDMA_WRITE, large});
  EXPECT_EQ(link.trace(), "write.first 0-59, write.middle 60-119");
  settle();
  EXPECT_EQ(link.trace(), "ack 59, ack 119, write.last 120-149, ack 149");
  EXPECT_EQ(alice.sent(), successes(1));
  EXPECT_TRUE(agree_on(large));
}

TEST_F(OverANetwork, ALargeReadIsAskedForInPiecesThatALossDoesNotMove) {
  link.packets_per_run = 50;
  link.drop("response.last 50-59");
  alice.post({IBV_WR_RDMA_READ, large});
  EXPECT_EQ(link.trace(), "read 0, read 60");
  settle();
  EXPECT_EQ(link.trace(),
            "response.first 0-49, response.last 50-59, response.first 60-109, response.last "
            "110-119, read 120, read 50, read 60, response 120-149, response 50-59, response.first "
            "60-109, response.last 110-119, read 120, response 120-149");
  EXPECT_EQ(alice.sent(), successes(1));
  EXPECT_TRUE(agree_on(large));
}

TEST_F(OverANetwork, ALostLastPacketIsResentLongBeforeTheTimeout) {
  link.drop("write 0");
  alice.post({IBV_WR_RDMA_WRITE});
  run_for(5ms);
  EXPECT_EQ(link.trace(), "write 0, write 0, ack 0");
  EXPECT_EQ(alice.sent(), successes(1));
}

TEST_F(OverANetwork, QuickResendsDoNotBringTheFailureForward) {
  link.cut = true;
  alice.post({IBV_WR_RDMA_WRITE});
  run_for(2 * wire::timeout_for(long_timeout) - 1ms);
  EXPECT_EQ(alice.sent(), successes(0));
  run_for(2ms);
  EXPECT_EQ(alice.sent(), Statuses{IBV_WC_RETRY_EXC_ERR});
}

TEST_F(OverANetwork, ALossThatThePeerReportsUsesNoRetry) {
  connect({.retry_cnt = 0});
  link.drop("write 0");
  alice.post({IBV_WR_RDMA_WRITE});
  alice.post({IBV_WR_RDMA_WRITE});
  settle();
  EXPECT_EQ(alice.sent(), successes(2));
}

TEST_F(OverANetwork, AShortTimeoutIsRoundedUpToTheAckDelayThatTheDeviceReports) {
  connect({.timeout = 1, .retry_cnt = 0});
  link.cut = true;
  alice.post({IBV_WR_RDMA_WRITE});
  run_for(wire::timeout_for(verbs::limits::ack_delay) - 1ms);
  EXPECT_EQ(alice.sent(), successes(0));
  run_for(2ms);
  EXPECT_EQ(alice.sent(), Statuses{IBV_WC_RETRY_EXC_ERR});
}

TEST_F(OverANetwork, TimeInOurOwnQueueUsesNoRetry) {
  connect({.retry_cnt = 0});
  link.drop("write 0");
  alice.post({IBV_WR_RDMA_WRITE});
  // Another connection takes the whole window, and keeps getting answers.
  transport::Share other(alice.turns, mtu, [] {});
  const auto window = alice.windows.find(bob.address);
  for (int count = 0; count < 100; ++count) {
    window->on_progress(other, 100'000, {});
    run_for(100ms);
  }
  EXPECT_EQ(link.trace(), "write 0");
  window->hold(other, 0);
  settle();
  EXPECT_EQ(alice.sent(), successes(1));
}

TEST_F(OverANetwork, AReadDepthIsRoundedUpToAPowerOfTwo) {
  connect({.read_depth = 4}, {.read_depth = 3});
  for (int count = 0; count < 4; ++count) alice.post({IBV_WR_RDMA_READ});
  deliver_as_one_batch();
  settle();
  EXPECT_EQ(alice.sent(), successes(4));
}

TEST_F(OverANetwork, APacketFromAnotherAddressIsDropped) {
  Packet stray = forge(bob, Operation::write, 0, 8);
  stray.route = {.source = bob.address, .destination = bob.address, .global = 1};
  inject(stray);
  EXPECT_EQ(link.trace(), "");
  EXPECT_EQ(bob.device.total_counters().misaddressed, 1U);
}

}  // namespace
}  // namespace weft::test
