// UC and UD: nothing is answered, and a loss costs whole messages only.
#include "harness/pair.hpp"
#include "wire/grh.hpp"

namespace weft::test {
namespace {

class Uc : public Pair {
 protected:
  Uc() { connect({.type = IBV_QPT_UC}); }
};

TEST_F(Uc, ASendCompletesOnceItIsOnTheWireAndIsNeverAnswered) {
  bob.post_receive(2 * mtu);
  alice.post({IBV_WR_SEND, 2 * mtu});
  EXPECT_EQ(alice.sent(), successes(1));
  EXPECT_FALSE(clock.earliest());
  settle();
  EXPECT_EQ(link.trace(), "send.first 0, send.last 1");
  EXPECT_EQ(bob.received(), successes(1));
  EXPECT_TRUE(agree_on(2 * mtu));
}

TEST_F(Uc, AnyLostPacketLosesItsMessageAndTheReceiveServesTheNext) {
  for (const char* lost : {"send.first 0", "send.middle 1", "send.last 2"}) {
    connect({.type = IBV_QPT_UC});
    link.drop(lost);
    bob.post_receive(3 * mtu);
    bob.post_receive(3 * mtu, 4096);
    alice.post({IBV_WR_SEND, 3 * mtu, 4096});
    alice.post({IBV_WR_SEND, mtu + 1});
    settle();
    EXPECT_EQ(bob.received(), successes(1)) << lost;
    EXPECT_EQ(bob.last_receive.byte_len, mtu + 1) << lost;
    EXPECT_TRUE(agree_on(mtu + 1)) << lost;
  }
}

TEST_F(Uc, TheTailOfOneWriteIsNeverJoinedToTheHeadOfAnother) {
  link.drop("write.last 1");
  link.drop("write.first 2");
  const Bytes before = copy_of(bob.memory(mtu, 8192));
  alice.post({IBV_WR_RDMA_WRITE, 2 * mtu});
  alice.post({IBV_WR_RDMA_WRITE, 2 * mtu, 4096, 4096});
  settle();
  EXPECT_TRUE(same(bob.memory(mtu, 8192), before));
}

TEST_F(Uc, AMessageWithoutAReceiveOrOutOfRangeIsDroppedQuietly) {
  alice.post({IBV_WR_SEND, 2 * mtu});
  alice.post({IBV_WR_RDMA_WRITE, 8, 0, Node::region_size - 4});
  alice.post({IBV_WR_RDMA_WRITE});
  settle();
  EXPECT_EQ(link.trace(), "send.first 0, send.last 1, write 2, write 3");
  EXPECT_EQ(bob.qp().state(), IBV_QPS_RTS);
  EXPECT_TRUE(agree_on(8));
}

TEST_F(Uc, SendingGoesOnAfterALocalErrorHasBeenCleared) {
  alice.post({IBV_WR_RDMA_WRITE, 8, Node::region_size});
  EXPECT_EQ(alice.qp().state(), IBV_QPS_SQE);
  alice.move_to(IBV_QPS_RTS);
  alice.post({IBV_WR_RDMA_WRITE});
  settle();
  EXPECT_EQ(alice.sent(), (Statuses{IBV_WC_LOC_PROT_ERR, IBV_WC_SUCCESS}));
  EXPECT_TRUE(agree_on(8));
}

class Ud : public Pair {
 protected:
  static constexpr std::uint32_t grh_size = sizeof(wire::Grh);
  Ud() { connect({.type = IBV_QPT_UD}); }
};

TEST_F(Ud, ADatagramLandsBehindAGrhThatNamesItsSender) {
  bob.post_receive(grh_size + 100);
  alice.post({IBV_WR_SEND, 100});
  settle();
  ASSERT_EQ(bob.received(), successes(1));
  EXPECT_EQ(bob.last_receive.src_qp, alice.qp().number().value);
  EXPECT_TRUE(same(bob.memory(grh_size, 100), alice.memory(0, 100)));
  wire::Grh grh;
  std::memcpy(grh.data(), bob.memory().data(), grh_size);
  EXPECT_TRUE(wire::parse_grh(grh).value_or(wire::Route{}).source == alice.address);
}

TEST_F(Ud, DatagramsAreDeliveredAsTheyComeEvenTwiceOrOutOfOrder) {
  link.delay("send 0");
  link.duplicate("send 1");
  for (int count = 0; count < 4; ++count) bob.post_receive(100);
  alice.post({IBV_WR_SEND, 1});
  alice.post({IBV_WR_SEND, 2});
  link.release_delayed();
  settle();
  EXPECT_EQ(bob.received(), successes(3));
  EXPECT_EQ(bob.last_receive.byte_len, grh_size + 1);
}

TEST_F(Ud, AFullLinkHoldsDatagramsBackInOrder) {
  link.room_for_requests = 1;
  for (int count = 0; count < 3; ++count) alice.post({});
  EXPECT_EQ(alice.sent(), successes(1));
  link.unblock();
  EXPECT_EQ(alice.sent(), successes(2));
  EXPECT_EQ(link.trace(), "send 0, send 1, send 2");
}

TEST_F(Ud, DropsAreCountedByTheirCause) {
  alice.post({});
  Packet packet = link.in_flight.front();
  settle();
  EXPECT_EQ(bob.device.total_counters().out_of_buffer, 1U);
  bob.post_receive(100);
  ++packet.run.qkey;
  inject(packet);
  EXPECT_EQ(bob.device.total_counters().qkey_violations, 1U);
  packet.run.dest_qp.value ^= 1;
  EXPECT_EQ(deliver(packet), transport::Drop::no_such_qp);
  EXPECT_EQ(bob.device.total_counters().misaddressed, 1U);
  EXPECT_EQ(bob.received(), Statuses{});
}

}  // namespace
}  // namespace weft::test
