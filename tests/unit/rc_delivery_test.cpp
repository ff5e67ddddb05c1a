// A reliable connection delivers everything once and in order, whatever the wire does.
#include "harness/pair.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;
using RcDelivery = Pair;

TEST_F(RcDelivery, ALongSendIsCutAtTheMtuAndItsPsnsWrap) {
  connect();
  bob.post_receive(600);
  alice.post({IBV_WR_SEND_WITH_IMM, 600});
  EXPECT_EQ(link.in_flight.back().run.psn.value, 0U);
  settle();
  EXPECT_EQ(link.trace(), "send.first 0, send.middle 1, send.last 2, ack 2");
  EXPECT_EQ(alice.sent(), successes(1));
  EXPECT_EQ(bob.received(), successes(1));
  EXPECT_EQ(bob.last_receive.byte_len, 600U);
  EXPECT_EQ(bob.last_receive.imm_data, immediate);
  EXPECT_TRUE(agree_on(600));
}

TEST_F(RcDelivery, EveryLengthAroundTheMtuMovesExactlyItsBytes) {
  connect();
  Dice dice(0);
  for (const std::uint32_t packets_per_run : {1U, 2U, FakeWire::unlimited}) {
    link.packets_per_run = packets_per_run;
    for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
      for (const std::uint32_t length : {0U, 1U, mtu - 1, mtu, mtu + 1, 2 * mtu, 4 * mtu + 1}) {
        dice.fill(alice.memory(0, length));
        alice.memory()[length] = ~bob.memory()[length];
        if (opcode == IBV_WR_SEND) bob.post_receive(8 * mtu);
        alice.post({opcode, length});
        settle();
        ASSERT_EQ(alice.sent(), successes(1)) << link.trace();
        ASSERT_TRUE(agree_on(length) && !agree_on(length + 1)) << link.trace();
        link.trace();
      }
    }
  }
}

TEST_F(RcDelivery, AReadTakesOnePsnForEachResponse) {
  connect();
  alice.post({IBV_WR_RDMA_READ, 2 * mtu + 1});
  alice.post({IBV_WR_RDMA_READ, 0});
  alice.post({IBV_WR_RDMA_WRITE});
  settle();
  EXPECT_EQ(link.trace(),
            "read 0, read 3, write 4, "
            "response.first 0, response.middle 1, response.last 2, response 3, ack 4");
}

TEST_F(RcDelivery, ABatchOfRequestsSharesOneAck) {
  connect();
  for (int count = 0; count < 3; ++count) alice.post({IBV_WR_RDMA_WRITE});
  deliver_as_one_batch();
  settle();
  EXPECT_EQ(link.trace(), "write 0, write 1, write 2, ack 2");
  EXPECT_EQ(alice.sent(), successes(3));
}

TEST_F(RcDelivery, AReadResponseStandsForTheAckBeforeIt) {
  connect();
  alice.post({IBV_WR_RDMA_WRITE});
  alice.post({IBV_WR_RDMA_READ});
  deliver_as_one_batch();
  settle();
  EXPECT_EQ(link.trace(), "write 0, read 1, response 1");
  EXPECT_EQ(alice.sent(), successes(2));
}

TEST_F(RcDelivery, AnIdleConnectionKeepsNoTimer) {
  connect();
  alice.post({IBV_WR_RDMA_WRITE});
  run_for(2 * ack_timeout);
  EXPECT_FALSE(clock.earliest());
  EXPECT_EQ(link.trace(), "write 0, ack 0");
}

TEST_F(RcDelivery, AFullLinkPausesAMessageAndCausesNoTimeout) {
  connect({.retry_cnt = 0});
  link.room_for_requests = 0;
  alice.post({IBV_WR_RDMA_WRITE, 2 * mtu});
  run_for(10 * ack_timeout);
  link.unblock();
  settle();
  EXPECT_EQ(link.trace(), "write.first 0, write.last 1, ack 1");
  EXPECT_EQ(alice.sent(), successes(1));
}

TEST_F(RcDelivery, ALostRequestIsResentAfterTheTimeoutAndNoSooner) {
  connect();
  link.drop("write 0");
  alice.post({IBV_WR_RDMA_WRITE});
  run_for(ack_timeout - 1ns);
  EXPECT_EQ(link.trace(), "write 0");
  run_for(ack_timeout);
  EXPECT_EQ(link.trace(), "write 0, ack 0");
  EXPECT_EQ(alice.sent(), successes(1));
}

TEST_F(RcDelivery, ALostAckCausesAResendButOneDelivery) {
  connect();
  link.drop("ack 0");
  bob.post_receive();
  bob.post_receive();
  alice.post({});
  run_for(2 * ack_timeout);
  EXPECT_EQ(link.trace(), "send 0, ack 0, send 0, ack 0");
  EXPECT_EQ(alice.sent(), successes(1));
  EXPECT_EQ(bob.received(), successes(1));
}

TEST_F(RcDelivery, ADuplicateIsAnsweredWithTheNewestPsnAndNotExecuted) {
  connect();
  alice.post({IBV_WR_RDMA_WRITE});
  const Packet duplicate = link.in_flight.front();
  alice.post({IBV_WR_RDMA_WRITE});
  settle();
  link.trace();
  bob.word(0) = 7;
  inject(duplicate);
  EXPECT_EQ(link.trace(), "ack 1");
  EXPECT_EQ(bob.word(0), 7U);
  EXPECT_EQ(alice.sent(), successes(2));
}

TEST_F(RcDelivery, EachGapGetsOneSequenceNak) {
  connect();
  link.drop("write 0");
  for (int count = 0; count < 3; ++count) alice.post({IBV_WR_RDMA_WRITE});
  link.drop("write 1");
  settle();
  EXPECT_EQ(link.trace(),
            "write 0, write 1, write 2, nak.sequence 0, "
            "write 0, write 1, write 2, ack 0, nak.sequence 1, "
            "write 1, write 2, ack 1, ack 2");
  EXPECT_EQ(alice.sent(), successes(3));
}

TEST_F(RcDelivery, ADuplicatedNakCostsOneRetry) {
  connect({.retry_cnt = 1});
  link.delay("write.middle 1");
  link.duplicate("nak.sequence 1");
  alice.post({IBV_WR_RDMA_WRITE, 3 * mtu});
  settle();
  link.release_delayed();
  settle();
  EXPECT_EQ(link.trace(),
            "write.first 0, write.middle 1, write.last 2, nak.sequence 1, "
            "write.middle 1, write.last 2, ack 2");
  EXPECT_EQ(alice.sent(), successes(1));
  EXPECT_TRUE(agree_on(3 * mtu));
}

TEST_F(RcDelivery, ARunThatStraddlesTheExpectedPsnPlacesOnlyItsNewPart) {
  connect();
  link.packets_per_run = 2;
  link.drop("write.last 2-3");
  alice.post({IBV_WR_RDMA_WRITE, 4 * mtu});
  settle();
  bob.word(0) = 7;
  link.packets_per_run = FakeWire::unlimited;
  run_for(2 * ack_timeout);
  EXPECT_EQ(link.trace(), "write.first 0-1, write.last 2-3, write 0-3, ack 3");
  EXPECT_EQ(std::exchange(bob.word(0), alice.word(0)), 7U);
  EXPECT_TRUE(agree_on(4 * mtu));
}

TEST_F(RcDelivery, AReadResumesAtItsFirstMissingResponse) {
  connect();
  link.drop("response.middle 1");
  alice.post({IBV_WR_RDMA_READ, 4 * mtu});
  settle();
  EXPECT_EQ(link.trace(),
            "read 0, response.first 0, response.middle 1, response.middle 2, response.last 3, "
            "read 1, response.first 1, response.middle 2, response.last 3");
  EXPECT_EQ(alice.sent(), successes(1));
  EXPECT_TRUE(agree_on(4 * mtu));
}

TEST_F(RcDelivery, AResumedReadMayBeAnsweredWithoutAFirstAsRxeDoes) {
  connect();
  link.tamper = [](Packet& packet) {
    if (wire::is_response(packet.run.operation) && packet.run.psn != first_psn) {
      packet.run.flags &= ~wire::Run::first;
    }
  };
  link.drop("response.middle 1");
  alice.post({IBV_WR_RDMA_READ, 3 * mtu});
  settle();
  EXPECT_TRUE(link.trace().ends_with("read 1, response.middle 1, response.last 2"));
  EXPECT_EQ(alice.sent(), successes(1));
  EXPECT_TRUE(agree_on(3 * mtu));
}

TEST_F(RcDelivery, ALostLastResponseIsAskedForAfterTheTimeout) {
  connect();
  link.drop("response.last 1");
  alice.post({IBV_WR_RDMA_READ, mtu + 5});
  run_for(2 * ack_timeout);
  EXPECT_EQ(link.trace(), "read 0, response.first 0, response.last 1, read 1, response 1");
  EXPECT_TRUE(agree_on(mtu + 5));
}

TEST_F(RcDelivery, AnAckBeyondAnUnfinishedReadMeansThatResponsesWereLost) {
  connect();
  link.drop("response 0");
  alice.post({IBV_WR_RDMA_READ});
  alice.post({IBV_WR_RDMA_WRITE, 8, 64, 64});
  settle();
  EXPECT_EQ(link.trace(), "read 0, write 1, response 0, ack 1, read 0, write 1, response 0, ack 1");
  EXPECT_EQ(alice.sent(), successes(2));
  EXPECT_TRUE(agree_on(8));
}

TEST_F(RcDelivery, ALateDuplicateOfAFinishedReadIsHarmlessOnceItsKeyIsGone) {
  connect();
  alice.post({IBV_WR_RDMA_READ});
  const Packet duplicate = link.in_flight.front();
  settle();
  ASSERT_EQ(alice.sent(), successes(1));
  bob.deregister();
  inject(duplicate);
  EXPECT_EQ(bob.qp().state(), IBV_QPS_RTS);
}

TEST_F(RcDelivery, AtomicsRunOnceAndTheirResultsAreReplayed) {
  connect();
  bob.word(0) = 40;
  link.drop("original 0");
  alice.post({.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .compare_add = 2});
  alice.post({.opcode = IBV_WR_ATOMIC_CMP_AND_SWP, .local = 8, .compare_add = 42, .swap = 9});
  settle();
  EXPECT_EQ(link.trace(),
            "add 0, swap 1, original 0, original 1, add 0, swap 1, original 0, original 1");
  EXPECT_EQ(alice.sent(), successes(2));
  EXPECT_EQ(alice.word(0), 40U);
  EXPECT_EQ(alice.word(8), 42U);
  EXPECT_EQ(bob.word(0), 9U);
}

TEST_F(RcDelivery, AnAtomicWriteIsNotRepeatedWhenItsResponseIsLost) {
  connect();
  link.drop("response 0");
  alice.post({IBV_WR_ATOMIC_WRITE});
  settle();
  EXPECT_EQ(std::exchange(bob.word(0), 7), alice.word(0));
  run_for(2 * ack_timeout);
  EXPECT_EQ(alice.sent(), successes(1));
  EXPECT_EQ(bob.word(0), 7U);
}

TEST_F(RcDelivery, ReadsAndAtomicsKeepToTheReadDepth) {
  connect({.read_depth = 2});
  alice.post({IBV_WR_RDMA_READ});
  alice.post({IBV_WR_ATOMIC_FETCH_AND_ADD});
  alice.post({IBV_WR_RDMA_READ});
  alice.post({IBV_WR_RDMA_WRITE});
  EXPECT_EQ(link.trace(), "read 0, add 1");
  settle();
  EXPECT_EQ(alice.sent(), successes(4));
}

TEST_F(RcDelivery, AFencedRequestWaitsForEarlierReadsAndCarriesWhatTheyFetched) {
  connect();
  alice.post({IBV_WR_RDMA_READ});
  alice.post({.opcode = IBV_WR_RDMA_WRITE, .remote = 64, .flags = IBV_SEND_FENCE});
  settle();
  EXPECT_EQ(link.trace(), "read 0, response 0, write 1, ack 1");
  EXPECT_EQ(bob.word(64), bob.word(0));
}

TEST_F(RcDelivery, AnRnrNakDelaysTheResendByTheRespondersTimer) {
  connect({.min_rnr_timer = 1}, {});
  alice.post({});
  alice.post({IBV_WR_RDMA_WRITE});
  run_for(rnr_delay - 1ns);
  EXPECT_EQ(link.trace(), "send 0, write 1, rnr 0");
  bob.post_receive();
  run_for(1ns);
  EXPECT_EQ(link.trace(), "send 0, write 1, ack 0, ack 1");
  EXPECT_EQ(alice.sent(), successes(2));
}

TEST_F(RcDelivery, AWriteWithImmediateNeedsItsReceiveOnlyAtTheLastPacket) {
  connect();
  alice.post({IBV_WR_RDMA_WRITE_WITH_IMM, 2 * mtu});
  settle();
  bob.post_receive(0);
  run_for(rnr_delay);
  EXPECT_EQ(link.trace(), "write.first 0, write.last 1, rnr 1, write.last 1, ack 1");
  EXPECT_EQ(bob.received(), successes(1));
  EXPECT_EQ(bob.last_receive.byte_len, 2 * mtu);
  EXPECT_TRUE(agree_on(2 * mtu));
}

TEST_F(RcDelivery, RnrRetrySevenWaitsForEver) {
  connect({.retry_cnt = 0});
  alice.post({});
  run_for(320 * rnr_delay);
  bob.post_receive();
  run_for(320 / 8 * rnr_delay);
  EXPECT_EQ(alice.sent(), successes(1));
}

TEST_F(RcDelivery, ALongWaitForAReceiveRepeatsOnlyTheFirstMessageAndSeldom) {
  using namespace std::chrono_literals;
  connect();
  for (int count = 0; count < 32; ++count) alice.post({});
  run_for(1s);
  link.trace();
  run_for(100ms);
  EXPECT_EQ(link.trace(), "send 0, rnr 0, send 0, rnr 0");
  for (int count = 0; count < 32; ++count) bob.post_receive();
  run_for(50ms);
  EXPECT_EQ(alice.sent(), successes(32));
}

TEST_F(RcDelivery, ProgressRestoresTheRetryCount) {
  connect({.retry_cnt = 1});
  for (const char* name : {"write 0", "write 1", "write 2"}) {
    link.drop(name);
    alice.post({IBV_WR_RDMA_WRITE});
    run_for(4 * ack_timeout);
  }
  EXPECT_EQ(alice.sent(), successes(3));
}

TEST_F(RcDelivery, ASlowPeerCausesNeitherAResendNorAnError) {
  connect({.retry_cnt = 0});
  link.peer_is_slow = true;
  link.delay("write 0");
  alice.post({IBV_WR_RDMA_WRITE});
  run_for(10s);
  link.release_delayed();
  settle();
  EXPECT_EQ(link.trace(), "write 0, ack 0");
  EXPECT_EQ(alice.sent(), successes(1));
}

TEST_F(RcDelivery, WhatWasExecutedIsAcknowledgedEvenIfTheQueuePairStopsAtOnce) {
  connect();
  alice.post({IBV_WR_RDMA_WRITE});
  deliver_next();
  bob.move_to(IBV_QPS_RESET);
  settle();
  EXPECT_EQ(alice.sent(), successes(1));
}

}  // namespace
}  // namespace weft::test
