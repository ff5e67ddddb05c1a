// The short path succeeds without a frame in return, and never where the general code would not.
#include "base/backoff.hpp"
#include "harness/fake_wire.hpp"
#include "harness/ring_pair.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;
using link::local::Way;
using ShortPaths = RingPair;

constexpr Duration every_retry = 40 * ack_timeout;

TEST_F(ShortPaths, SendsAndWritesOfEverySizeCompleteOnceReadAndGetNoAckFrame) {
  connect();
  for (const std::uint32_t length : {1U, 8U, 24U, 25U, mtu + 1, 1023U, 1024U, 16U * 1024}) {
    for (const ibv_wr_opcode opcode :
         {IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM}) {
      Dice(length + opcode).fill(alice.memory(0, length));
      const bool notifies = opcode != IBV_WR_RDMA_WRITE;
      if (notifies) bob.post_receive(length);
      alice.post({opcode, length});
      alices_end.take_in();
      ASSERT_EQ(alice.sent(), successes(0));
      settle();
      ASSERT_EQ(alice.sent(), successes(1));
      ASSERT_EQ(bob.received(), successes(notifies ? 1 : 0));
      ASSERT_TRUE(!notifies || bob.last_receive.byte_len == length);
      ASSERT_TRUE(same(alice.memory(0, length), bob.memory(0, length)));
    }
  }
  EXPECT_EQ(bob.last_receive.imm_data, immediate);
  EXPECT_FALSE(bobs_end.has_responded());
}

TEST_F(ShortPaths, ASendThatFindsNoReceiveIsNotAcknowledgedByBeingRead) {
  connect();
  bob.post_receive();
  for (int count = 0; count < 3; ++count) alice.post({});
  run_for(10 * rnr_delay);
  EXPECT_EQ(alice.sent(), successes(1));
  for (int count = 0; count < 3; ++count) bob.post_receive();
  run_for(10 * rnr_delay);
  EXPECT_EQ(alice.sent(), successes(2));
  EXPECT_EQ(bob.received(), successes(3));
}

TEST_F(ShortPaths, OnlyTheRequestsBeforeASilentDropSucceed) {
  connect();
  alice.post({IBV_WR_RDMA_WRITE});
  bobs_end.take_in();
  bob.move_to(IBV_QPS_ERR);
  alice.post({IBV_WR_RDMA_WRITE});
  run_for(every_retry);
  EXPECT_EQ(alice.sent(), (Statuses{IBV_WC_SUCCESS, IBV_WC_RETRY_EXC_ERR}));
}

TEST_F(ShortPaths, ADropIsRememberedWhenItsFrameHasBeenOverwritten) {
  connect();
  bob.move_to(IBV_QPS_ERR);
  // Several laps of the ring, before Alice first looks for her receipts.
  constexpr std::size_t count = 60;
  for (std::size_t posted = 0; posted < count; ++posted) {
    alice.post({IBV_WR_RDMA_WRITE, 16 * 1024});
    bobs_end.take_in();
  }
  ASSERT_GT(alices_end.lane().requests().position(), 2 * Ring::cell_count);
  settle();
  EXPECT_EQ(alice.sent(), successes(0));
}

TEST_F(ShortPaths, AResponderThatIsConnectedToAnotherQueuePairAcknowledgesNothing) {
  connect();
  alice.create_queue_pair(IBV_QPT_RC);
  alice.connect(bob, {});
  alice.post({IBV_WR_RDMA_WRITE});
  run_for(every_retry);
  EXPECT_EQ(alice.sent(), (Statuses{IBV_WC_RETRY_EXC_ERR}));
}

TEST_F(ShortPaths, AWrongPsnOrMtuFailsAsItDoesOnAWire) {
  connect({}, {.rq_psn_skew = wire::mask24 - 10});
  alice.post({IBV_WR_RDMA_WRITE});
  run_for(every_retry);
  EXPECT_EQ(alice.sent(), (Statuses{IBV_WC_RETRY_EXC_ERR}));

  connect({.path_mtu = IBV_MTU_512});
  alice.post({IBV_WR_RDMA_WRITE, 2 * mtu});
  settle();
  EXPECT_EQ(alice.sent(), (Statuses{IBV_WC_REM_INV_REQ_ERR}));
}

TEST_F(ShortPaths, AnAccessPastTheRegionIsRefused) {
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    connect();
    alice.post({opcode, 8, 0, Node::region_size - 8});
    alice.post({opcode, 8, 0, Node::region_size - 7});
    settle();
    EXPECT_EQ(alice.sent(), (Statuses{IBV_WC_SUCCESS, IBV_WC_REM_ACCESS_ERR}));
  }
}

TEST_F(ShortPaths, AReceiptDoesNotOvertakeTheAnswerToAnEarlierRead) {
  connect({.retry_cnt = 0});
  for (std::uint32_t place = 0; place < 20; ++place) {
    alice.post({IBV_WR_RDMA_READ, 8, 8 * place, 8 * place});
    alice.post({IBV_WR_RDMA_WRITE, 8, 1024, 1024});
  }
  settle();
  EXPECT_EQ(alice.sent(), successes(40));
  EXPECT_TRUE(same(alice.memory(0, 160), bob.memory(0, 160)));
}

TEST_F(ShortPaths, MoreReadsThanTheResponderAllowsAreStillRefused) {
  connect({.read_depth = 2}, {.read_depth = 1});
  alice.post({IBV_WR_RDMA_READ});
  alice.post({IBV_WR_RDMA_READ});
  settle();
  EXPECT_EQ(alice.sent(), (Statuses{IBV_WC_SUCCESS, IBV_WC_REM_INV_REQ_ERR}));
}

TEST_F(ShortPaths, ShortAndGeneralRequestsMixInAnyOrder) {
  Dice dice(5);
  connect({.retry_cnt = 0});
  for (int round = 0; round < 200; ++round) {
    const std::uint32_t count = 1 + dice.below(30);
    std::size_t sends = 0;
    for (std::uint32_t index = 0; index < count; ++index) {
      const auto opcode = dice.one_of({IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ});
      const std::uint32_t length = dice.one_of({0U, 8U, 100U, 2000U, 16U * 1024, 20U * 1024});
      alice.posts_in_one_piece = dice.percent(80);
      bob.posts_in_one_piece = dice.percent(80);
      if (opcode == IBV_WR_SEND) bob.post_receive(length);
      sends += opcode == IBV_WR_SEND ? 1 : 0;
      alice.post({opcode, length});
      if (dice.percent(30)) (dice.percent(50) ? alices_end : bobs_end).take_in();
    }
    settle();
    ASSERT_EQ(alice.sent(), successes(count));
    ASSERT_EQ(bob.received(), successes(sends));
  }
  EXPECT_EQ(
      bob.device.total_counters().duplicate_requests + bob.device.total_counters().out_of_sequence,
      0U);
}

// The fixture checks that nothing around the region was written.
TEST_F(ShortPaths, AForgedFrameReachesNoMemoryThatWasNotGranted) {
  using namespace transport::ib;
  Dice dice(6);
  constexpr std::uint64_t end = Node::iova + Node::region_size;
  const auto some_length = [&] { return dice.one_of({0U, 8U, 8U, 8U, 9U, 1024U, UINT32_MAX}); };
  for (int round = 0; round < 3000; ++round) {
    connect();
    bob.post_receive(8, Node::region_size - 8);
    bob.post({IBV_WR_RDMA_READ, 8, Node::region_size - 8});
    const std::uint32_t kind = dice.one_of({short_send, short_write, short_read, short_response});
    RingWriter& ring =
        kind == short_response ? alices_end.lane().responses() : alices_end.lane().requests();
    const std::uint32_t size = dice.one_of({1U, 32U, 40U, 40U, 48U, 56U, 56U, 2000U});
    std::byte* const frame = ring.reserve(2000);
    ASSERT_NE(frame, nullptr);
    const ShortHead head{kind, bob.qp().number(),         first_psn, some_length(),
                         1,    alice.qp().number().value, mtu};
    head.write(frame);
    write_target(frame, {dice.one_of({Node::iova - 1, end - 8, end - 8, end - 7, end}), bob.key(),
                         some_length()});
    ring.publish(size);
    settle();
    bob.sent();
    bob.received();
  }
  EXPECT_GT(bob.device.total_counters().writes_landed, 0U);
}

TEST(BulkWays, TheQuickerOneIsChosenDespiteHiccups) {
  link::local::CopyCosts costs;
  const auto note = [&](Way way, Duration taken) { costs.note(way, 32 * 1024, taken); };
  EXPECT_EQ(costs.quicker(), Way::ring);
  note(Way::ring, 1us);
  note(Way::kernel, 3us);
  note(Way::ring, 5ms);
  EXPECT_EQ(costs.quicker(), Way::ring);
  for (int count = 0; count < 20; ++count) note(Way::ring, 4us);
  EXPECT_EQ(costs.quicker(), Way::kernel);
  // As for a frame that was turned away.
  note(Way::ring, 20ns);
  EXPECT_EQ(costs.quicker(), Way::kernel);
  note(Way::ring, 1us);
  EXPECT_EQ(costs.quicker(), Way::ring);
}

TEST(BulkWays, TheSlowerOneGetsASmallShareWhateverTheSizes) {
  for (const std::uint32_t size : {32U << 10, 1U << 20, 64U << 20}) {
    link::local::Trials trials;
    int slower = 0;
    constexpr int count = 100'000;
    for (int turn = 0; turn < count; ++turn) {
      slower += trials.choose(Way::ring) == Way::kernel ? 1 : 0;
      trials.note(size);
    }
    EXPECT_GT(slower, count / 1000);
    EXPECT_LT(slower, count / 100);
  }
}

TEST(Backoffs, WhatFailsHalfOfTheTimeIsSeldomTriedAndWhatSucceedsAlways) {
  Backoff backoff(64);
  const auto count_tries = [&](int failures_in_two) {
    int tries = 0;
    for (int turn = 0; turn < 10'000; ++turn) {
      if (!backoff.may_try()) continue;
      ++tries % 2 < failures_in_two ? backoff.on_failure() : backoff.on_success();
    }
    return tries;
  };
  EXPECT_LT(count_tries(1), 400);
  EXPECT_GE(count_tries(0), 10'000 - 64);
}

}  // namespace
}  // namespace weft::test
