// How a reliable connection fails: retries that run out, refusals, and packets that make no sense.
#include "harness/pair.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;
using wire::Operation;
using Events = std::vector<ibv_event_type>;
using Flag = wire::Run::Flag;

class RcFailure : public Pair {
 protected:
  static Packet with_flags(Packet packet, std::uint8_t flags) {
    packet.run.flags = flags;
    return packet;
  }
  Packet nak(wire::Syndrome syndrome, std::uint32_t number) {
    Packet packet = forge(alice, Operation::acknowledge, number);
    packet.run.syndrome = syndrome;
    return packet;
  }
  /// What a fresh responder, with a receive posted, answers to `script`.
  std::string answer_to(const std::function<std::vector<Packet>()>& script) {
    connect();
    bob.post_receive(8 * mtu);
    for (const Packet& packet : script()) inject(packet);
    EXPECT_EQ(bob.qp().state(), IBV_QPS_ERR);
    return link.trace();
  }
};

TEST_F(RcFailure, SilenceFailsTheOldestRequestAfterRetryCntResendsAndFlushesTheRest) {
  connect({.retry_cnt = 2});
  link.cut = true;
  alice.post_receive();
  alice.post({});
  alice.post({IBV_WR_RDMA_READ});
  run_for(3 * ack_timeout - 1ns);
  EXPECT_EQ(alice.sent(), Statuses{});
  run_for(3 * ack_timeout);
  EXPECT_EQ(link.trace(), "send 0, read 1, send 0, read 1, send 0, read 1");
  EXPECT_EQ(alice.sent(), (Statuses{IBV_WC_RETRY_EXC_ERR, IBV_WC_WR_FLUSH_ERR}));
  EXPECT_EQ(alice.received(), Statuses{IBV_WC_WR_FLUSH_ERR});
  EXPECT_FALSE(clock.earliest());
}

TEST_F(RcFailure, TimeoutZeroWaitsForEver) {
  connect({.timeout = 0});
  link.cut = true;
  alice.post({});
  run_for(24h);
  EXPECT_EQ(link.trace(), "send 0");
  EXPECT_EQ(alice.sent(), Statuses{});
}

TEST_F(RcFailure, ASlowPeerThatDiesIsGivenUp) {
  connect({.retry_cnt = 0});
  link.cut = link.peer_is_slow = true;
  alice.post({});
  run_for(1s);
  EXPECT_EQ(alice.sent(), Statuses{});
  link.peer_is_slow = false;
  run_for(1s);
  EXPECT_EQ(alice.sent(), Statuses{IBV_WC_RETRY_EXC_ERR});
}

TEST_F(RcFailure, RnrRetryCountsResendsAndLeavesTheResponderWell) {
  connect({.rnr_retry = 2});
  link.duplicate("rnr 0");
  alice.post({});
  run_for(1s);
  EXPECT_EQ(link.trace(), "send 0, rnr 0, send 0, rnr 0, send 0, rnr 0");
  EXPECT_EQ(alice.sent(), Statuses{IBV_WC_RNR_RETRY_EXC_ERR});
  EXPECT_EQ(bob.qp().state(), IBV_QPS_RTS);
}

TEST_F(RcFailure, EndsThatDisagreeOnThePsnDeliverNothing) {
  for (const std::uint32_t skew : {100U, wire::mask24 - 100}) {
    connect({}, {.rq_psn_skew = skew});
    alice.post({IBV_WR_RDMA_WRITE});
    run_for(1s);
    EXPECT_EQ(alice.sent(), Statuses{IBV_WC_RETRY_EXC_ERR});
    EXPECT_FALSE(agree_on(8));
  }
}

TEST_F(RcFailure, AnErrorNakWaitsBehindEarlierReadResponses) {
  connect();
  link.room_for_responses = 1;
  alice.post({IBV_WR_RDMA_READ, 2 * mtu});
  alice.post({IBV_WR_RDMA_WRITE, 8, 0, Node::region_size - 4});
  alice.post({IBV_WR_RDMA_WRITE, 8, 4096, 4096});
  settle();
  EXPECT_EQ(link.trace(), "read 0, write 2, write 3, response.first 0");
  link.unblock();
  settle();
  EXPECT_EQ(link.trace(), "response.last 1, nak.access 2");
  EXPECT_EQ(alice.sent(), (Statuses{IBV_WC_SUCCESS, IBV_WC_REM_ACCESS_ERR, IBV_WC_WR_FLUSH_ERR}));
  EXPECT_EQ(bob.events(), Events{IBV_EVENT_QP_ACCESS_ERR});
  EXPECT_TRUE(agree_on(2 * mtu));
  EXPECT_NE(bob.word(4096), alice.word(4096));
}

TEST_F(RcFailure, ALocalErrorWaitsForTheRequestsBeforeIt) {
  connect();
  alice.post({IBV_WR_RDMA_WRITE});
  alice.post({IBV_WR_RDMA_WRITE, 8, Node::region_size});
  alice.post({IBV_WR_RDMA_WRITE});
  EXPECT_EQ(alice.sent(), Statuses{});
  settle();
  EXPECT_EQ(link.trace(), "write 0, ack 0");
  EXPECT_EQ(alice.sent(), (Statuses{IBV_WC_SUCCESS, IBV_WC_LOC_PROT_ERR, IBV_WC_WR_FLUSH_ERR}));
}

TEST_F(RcFailure, AHalfFilledReceiveIsFlushedFirst) {
  connect();
  link.drop("send.last 1");
  bob.post_receive(2 * mtu);
  bob.post_receive();
  alice.post({IBV_WR_SEND, 2 * mtu});
  settle();
  bob.move_to(IBV_QPS_ERR);
  EXPECT_EQ(bob.received(), Statuses(2, IBV_WC_WR_FLUSH_ERR));
}

TEST_F(RcFailure, AResponseDoesNotTouchTheMemoryOfAFlushedRead) {
  connect();
  alice.post({IBV_WR_RDMA_READ});
  alice.move_to(IBV_QPS_ERR);
  settle();
  EXPECT_EQ(alice.sent(), Statuses{IBV_WC_WR_FLUSH_ERR});
  EXPECT_FALSE(agree_on(8));
}

TEST_F(RcFailure, DeregisteringCutsShortAReadThatIsBeingAnswered) {
  connect();
  link.room_for_responses = 1;
  alice.post({IBV_WR_RDMA_READ, 3 * mtu});
  settle();
  bob.deregister();
  link.unblock();
  settle();
  EXPECT_EQ(link.trace(), "read 0, response.first 0, nak.access 1");
  EXPECT_EQ(alice.sent(), Statuses{IBV_WC_REM_ACCESS_ERR});
}

TEST_F(RcFailure, DeregisteringCutsShortAWriteThatIsArriving) {
  connect();
  alice.post({IBV_WR_RDMA_WRITE, 2 * mtu});
  deliver_next();
  bob.deregister();
  settle();
  EXPECT_EQ(alice.sent(), Statuses{IBV_WC_REM_ACCESS_ERR});
  EXPECT_NE(bob.word(mtu), alice.word(mtu));
}

TEST_F(RcFailure, MoreReadsThanTheResponderHasRoomForAreInvalid) {
  connect({.read_depth = 2}, {.read_depth = 1});
  alice.post({IBV_WR_RDMA_READ});
  alice.post({IBV_WR_RDMA_READ});
  deliver_as_one_batch();
  settle();
  EXPECT_EQ(alice.sent(), (Statuses{IBV_WC_SUCCESS, IBV_WC_REM_INV_REQ_ERR}));
  EXPECT_EQ(bob.events(), Events{IBV_EVENT_QP_REQ_ERR});
}

TEST_F(RcFailure, DifferentMtusShowOnlyOnceAMessageIsAboveTheSmaller) {
  const Terms small{};
  const Terms large{.path_mtu = IBV_MTU_512};
  for (const std::uint32_t packets_per_run : {1U, FakeWire::unlimited}) {
    link.packets_per_run = packets_per_run;
    for (const bool alice_is_small : {true, false}) {
      for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
        connect(alice_is_small ? small : large, alice_is_small ? large : small);
        alice.post({opcode, mtu});
        alice.post({opcode, 4 * mtu});
        run_for(1s);
        const Statuses statuses = alice.sent();
        ASSERT_EQ(statuses.size(), 2U) << link.trace();
        EXPECT_EQ(statuses[0], IBV_WC_SUCCESS);
        EXPECT_NE(statuses[1], IBV_WC_SUCCESS) << link.trace();
        if (opcode == IBV_WR_RDMA_WRITE) {
          EXPECT_EQ(statuses[1], IBV_WC_REM_INV_REQ_ERR);
        }
      }
    }
  }
}

TEST_F(RcFailure, AMessageMustBeginWithAFirstPacket) {
  for (const std::uint8_t flags : {0, int{Flag::last}}) {
    EXPECT_EQ(answer_to([&] {
                return std::vector{with_flags(forge(bob, Operation::send, 0, mtu), flags)};
              }),
              "nak.invalid 0");
  }
}

TEST_F(RcFailure, NothingElseMayComeInTheMiddleOfAMessage) {
  const std::pair<Operation, std::uint8_t> intruders[]{
      {Operation::send, Flag::first},
      {Operation::write, Flag::last},
      {Operation::read, Flag::first | Flag::last},
      {Operation::fetch_add, Flag::first | Flag::last}};
  for (const auto& intruder : intruders) {
    EXPECT_EQ(answer_to([&] {
                return std::vector{with_flags(forge(bob, Operation::send, 0, mtu), Flag::first),
                                   with_flags(forge(bob, intruder.first, 1, mtu), intruder.second)};
              }),
              "nak.invalid 1");
  }
}

TEST_F(RcFailure, AFirstPacketMustBeFull) {
  EXPECT_EQ(answer_to([&] {
              return std::vector{with_flags(forge(bob, Operation::send, 0, mtu - 4), Flag::first)};
            }),
            "nak.invalid 0");
}

TEST_F(RcFailure, AWriteMustCarryWhatItsRethSays) {
  for (const std::uint32_t declared : {0U, 8U, 65U}) {
    EXPECT_EQ(answer_to([&] {
                Packet write = forge(bob, Operation::write, 0, 64);
                write.run.reth = {Node::iova + Node::region_size - declared, bob.key(), declared};
                return std::vector{write};
              }),
              "nak.invalid 0");
  }
}

TEST_F(RcFailure, ARunOfAnotherServiceIsDropped) {
  connect();
  Packet packet = forge(bob, Operation::write, 0, 8);
  packet.run.service = wire::Service::uc;
  EXPECT_EQ(deliver(packet), transport::Drop::wrong_type);
  EXPECT_NE(bob.word(0), 0U);
}

TEST_F(RcFailure, ResponsesToWhatWasNeverSentAreIgnored) {
  connect();
  link.cut = true;
  alice.post({});
  for (const std::uint32_t number : {1U, 1U << 23, wire::mask24}) {
    inject(forge(alice, Operation::acknowledge, number));
    inject(forge(alice, Operation::read_response, number, 8));
    inject(nak(wire::nak_access, number));
  }
  EXPECT_EQ(alice.sent(), Statuses{});
  EXPECT_EQ(link.trace(), "send 0");
}

TEST_F(RcFailure, AnAckAloneNeverCompletesARead) {
  connect();
  link.cut = true;
  alice.post({IBV_WR_RDMA_READ});
  inject(forge(alice, Operation::acknowledge, 0));
  EXPECT_EQ(alice.sent(), Statuses{});
}

TEST_F(RcFailure, AResponseOfTheWrongKindOrLengthPlacesNothing) {
  struct Case {
    ibv_wr_opcode request;
    Operation response;
    std::uint32_t length;
  };
  link.cut = true;
  for (const Case& bad : {Case{IBV_WR_SEND, Operation::read_response, 8},
                          Case{IBV_WR_RDMA_WRITE, Operation::atomic_acknowledge, 0},
                          Case{IBV_WR_RDMA_READ, Operation::atomic_acknowledge, 0},
                          Case{IBV_WR_ATOMIC_FETCH_AND_ADD, Operation::read_response, 8},
                          Case{IBV_WR_RDMA_READ, Operation::read_response, 7},
                          Case{IBV_WR_RDMA_READ, Operation::read_response, 9}}) {
    connect();
    const Bytes before = copy_of(alice.memory());
    alice.post({bad.request});
    inject(forge(alice, bad.response, 0, bad.length));
    EXPECT_EQ(alice.sent(), Statuses{IBV_WC_BAD_RESP_ERR});
    EXPECT_TRUE(same(alice.memory(), before));
  }
}

// Were its two PSNs counted, the next resend would start beyond the end of the first SEND.
TEST_F(RcFailure, AnAtomicResponseWithAPayloadIsABadResponse) {
  connect();
  link.cut = true;
  alice.post({IBV_WR_ATOMIC_FETCH_AND_ADD});
  alice.post({.flags = IBV_SEND_INLINE});
  alice.post({.flags = IBV_SEND_INLINE});
  inject(forge(alice, Operation::atomic_acknowledge, 0, 2 * mtu));
  EXPECT_EQ(alice.sent(),
            (Statuses{IBV_WC_BAD_RESP_ERR, IBV_WC_WR_FLUSH_ERR, IBV_WC_WR_FLUSH_ERR}));
}

}  // namespace
}  // namespace weft::test
