// The InfiniBand CM protocol when messages are lost, repeated or late.
#include "cm/timing.hpp"
#include "harness/cm_pair.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;
using Cm = CmPair;

constexpr Duration cm_timeout = wire::timeout_for(cm::timing::response_timeout);
constexpr Duration time_wait = wire::timeout_for(cm::timing::time_wait);
constexpr Duration all_retries = (1 + cm::timing::retries) * cm_timeout;

ibv_qp_attr attributes_for(const CmHost& host, ibv_qp_state state) {
  ibv_qp_attr attributes{.qp_state = state};
  EXPECT_TRUE(host.connection().queue_pair_attributes(attributes));
  return attributes;
}

TEST_F(Cm, ThreeMessagesConnectAndNothingIsSentAfterwards) {
  listen();
  connect();
  accept();
  confirm();
  run_for(1h);
  EXPECT_EQ(link.trace(), "REQ REP RTU");
  EXPECT_EQ(server.events(), CmEvents{RDMA_CM_EVENT_ESTABLISHED});
}

TEST_F(Cm, EachSideSendsFromThePsnThatTheOtherExpectsAndUsesItsRnrCount) {
  establish();
  const ibv_qp_attr client_rtr = attributes_for(client, IBV_QPS_RTR);
  const ibv_qp_attr client_rts = attributes_for(client, IBV_QPS_RTS);
  const ibv_qp_attr server_rtr = attributes_for(server, IBV_QPS_RTR);
  const ibv_qp_attr server_rts = attributes_for(server, IBV_QPS_RTS);
  EXPECT_EQ(client_rts.sq_psn, server_rtr.rq_psn);
  EXPECT_EQ(server_rts.sq_psn, client_rtr.rq_psn);
  EXPECT_EQ(client_rtr.dest_qp_num, server_qpn);
  EXPECT_EQ(server_rtr.dest_qp_num, client_qpn);
  EXPECT_EQ(client_rts.max_rd_atomic, server_rtr.max_dest_rd_atomic);
  EXPECT_EQ(client_rts.rnr_retry, 6);
  EXPECT_EQ(server_rts.rnr_retry, 5);
  EXPECT_EQ(server_rts.retry_cnt, 4);
}

TEST_F(Cm, ALostRequestIsResentAfterTheTimeout) {
  link.drop("REQ");
  listen();
  connect();
  run_for(cm_timeout - 1ns);
  EXPECT_EQ(link.trace(), "REQ");
  run_for(1ns);
  accept();
  confirm();
  EXPECT_EQ(link.trace(), "REQ REP RTU");
}

TEST_F(Cm, ALostReplyIsResentAndTheRequestIsAnnouncedOnce) {
  link.drop("REP");
  listen();
  connect();
  accept();
  run_for(cm_timeout);
  confirm();
  EXPECT_EQ(server.events(), CmEvents{RDMA_CM_EVENT_ESTABLISHED});
}

TEST_F(Cm, ARepeatedReplyBringsBackALostRtu) {
  link.drop("RTU");
  listen();
  connect();
  accept();
  confirm();
  run_for(1h);
  EXPECT_EQ(link.trace(), "REQ REP RTU REP RTU");
  EXPECT_EQ(server.events(), CmEvents{RDMA_CM_EVENT_ESTABLISHED});
  EXPECT_EQ(client.events(), CmEvents{});
}

TEST_F(Cm, EarlyDataStandsInForALostRtu) {
  link.drop("RTU");
  listen();
  connect();
  accept();
  confirm();
  step(server.connection().assume_established());
  run_for(1h);
  EXPECT_EQ(link.trace(), "REQ REP RTU");
  EXPECT_EQ(server.events(), CmEvents{RDMA_CM_EVENT_ESTABLISHED});
}

TEST_F(Cm, DuplicatesOfEveryMessageRepeatNoEvent) {
  link.duplicates = true;
  establish();
  disconnect(client);
  disconnect(server);
  run_for(1h);
  const CmEvents ending{RDMA_CM_EVENT_DISCONNECTED, RDMA_CM_EVENT_TIMEWAIT_EXIT};
  EXPECT_EQ(client.events(), ending);
  EXPECT_EQ(server.events(), ending);
}

TEST_F(Cm, AnMraLetsASlowServerOutlastTheRetries) {
  listen();
  connect();
  run_for(2 * cm_timeout);
  EXPECT_EQ(link.trace(), "REQ REQ MRA");
  run_for(2 * all_retries);
  accept();
  confirm();
  EXPECT_EQ(server.events(), CmEvents{RDMA_CM_EVENT_ESTABLISHED});
}

TEST_F(Cm, AnMraLetsASlowClientOutlastTheRetries) {
  listen();
  connect();
  accept();
  run_for(2 * cm_timeout);
  EXPECT_EQ(link.trace(), "REQ REP REP MRA");
  run_for(2 * all_retries);
  confirm();
  EXPECT_EQ(server.events(), CmEvents{RDMA_CM_EVENT_ESTABLISHED});
}

TEST_F(Cm, AnUnansweredRequestEndsAsUnreachable) {
  link.cut = true;
  connect();
  run_for(all_retries - 1ns);
  EXPECT_EQ(client.events(), CmEvents{});
  link.trace();
  run_for(1h);
  EXPECT_EQ(link.trace(), "");
  EXPECT_EQ(client.events(), CmEvents{RDMA_CM_EVENT_UNREACHABLE});
  EXPECT_EQ(client.status, -ETIMEDOUT);
}

TEST_F(Cm, AClosedPortRejectsAllRequestsToItsHostAfterOneGrace) {
  link.cut = true;
  for (int count = 0; count < 3; ++count) connect();
  link.bounce(ECONNREFUSED);
  run_for(300ms);
  EXPECT_EQ(client.events(), CmEvents{});
  EXPECT_EQ(link.trace(), "REQ REQ REQ REQ REQ REQ");
  link.bounce(ECONNREFUSED);
  run_for(1h);
  EXPECT_EQ(client.events(), CmEvents(3, RDMA_CM_EVENT_REJECTED));
  EXPECT_EQ(client.status, wire::reject_no_listener);
}

TEST_F(Cm, AServerThatStartsWithinTheGraceGetsTheRequestAndLateIcmpIsIgnored) {
  link.drop("REQ");
  connect();
  link.bounce(ECONNREFUSED);
  listen();
  run_for(300ms);
  accept();
  confirm();
  link.bounce(ECONNREFUSED);
  link.bounce(EHOSTUNREACH);
  run_for(1h);
  EXPECT_EQ(client.events(), CmEvents{});
  EXPECT_EQ(server.events(), CmEvents{RDMA_CM_EVENT_ESTABLISHED});
}

TEST_F(Cm, OnlyAClosedPortAnswersADisconnect) {
  establish();
  link.cut = true;
  disconnect(client);
  link.bounce(EHOSTUNREACH);
  EXPECT_EQ(client.events(), CmEvents{});
  link.bounce(ECONNREFUSED);
  EXPECT_EQ(client.events(), CmEvents{RDMA_CM_EVENT_DISCONNECTED});
  EXPECT_EQ(client.status, 0);
}

TEST_F(Cm, AReplyToAClosedPortIsRejected) {
  listen();
  connect();
  link.cut = true;
  accept();
  link.bounce(ECONNREFUSED);
  EXPECT_EQ(server.events(), CmEvents{RDMA_CM_EVENT_REJECTED});
}

TEST_F(Cm, TheSmallerMtuWinsThoughEveryMessageComesTwice) {
  link.duplicates = true;
  link.mtus[server.node.address] = IBV_MTU_1024;
  establish();
  for (const CmHost* host : {&client, &server})
    EXPECT_EQ(attributes_for(*host, IBV_QPS_RTR).path_mtu, IBV_MTU_1024);
}

TEST_F(Cm, AnAddressFailsAtItsTimeoutAndCanThenBeAskedForAgain) {
  link.neighbour_is_silent = true;
  cm::Id& id = client.manager.create(client.channel, space, type);
  const auto resolve = [&] {
    return id.resolve_address(SocketAddress{client.node.address}, {server.node.address, port}, 2s);
  };
  ASSERT_TRUE(resolve());
  EXPECT_FALSE(resolve() || id.resolve_route());
  run_for(2s - 1ns);
  EXPECT_EQ(client.events(), CmEvents{});
  run_for(1ns);
  EXPECT_EQ(client.events(), CmEvents{RDMA_CM_EVENT_ADDR_ERROR});
  EXPECT_EQ(client.status, -ETIMEDOUT);

  ASSERT_TRUE(resolve());
  run_for(1s);
  link.neighbour_is_silent = false;
  run_for(100ms);
  EXPECT_EQ(client.events(), CmEvents{RDMA_CM_EVENT_ADDR_RESOLVED});
}

TEST_F(Cm, AnUnansweredReplyEndsAsUnreachable) {
  listen();
  connect();
  link.cut = true;
  accept();
  run_for(all_retries);
  EXPECT_EQ(server.events(), CmEvents{RDMA_CM_EVENT_UNREACHABLE});
}

TEST_F(Cm, RequestsBeyondTheBacklogGetInAsSoonAsThereIsRoom) {
  listen(1);
  for (int count = 0; count < 3; ++count) connect();
  EXPECT_EQ(server.events(), CmEvents(3, RDMA_CM_EVENT_CONNECT_REQUEST));
  EXPECT_EQ(link.trace(), "REQ REQ REQ");
}

TEST_F(Cm, AWaitingRequestThatIsResentGetsInOnce) {
  listen(1);
  connect();
  connect();
  run_for(2 * cm_timeout);
  EXPECT_EQ(server.events(), CmEvents(2, RDMA_CM_EVENT_CONNECT_REQUEST));
  run_for(2 * cm_timeout);
  EXPECT_EQ(server.events(), CmEvents{});
}

TEST_F(Cm, AWaitingRequestThatIsWithdrawnNeverGetsIn) {
  listen(1);
  connect();
  connect();
  client.manager.destroy(*client.id);
  settle();
  EXPECT_EQ(server.events(), CmEvents{RDMA_CM_EVENT_CONNECT_REQUEST});
}

TEST_F(Cm, AWaitingRequestThatHasGrownOldGetsInOnlyWhenItIsResent) {
  listen(1);
  connect();
  connect();
  link.cut = true;
  run_for(2 * cm_timeout);
  EXPECT_EQ(server.events(), CmEvents{RDMA_CM_EVENT_CONNECT_REQUEST});
  link.cut = false;
  run_for(cm_timeout);
  EXPECT_EQ(server.events(), CmEvents{RDMA_CM_EVENT_CONNECT_REQUEST});
}

TEST_F(Cm, ALostRejectIsResentForTheRepeatedRequest) {
  link.drop("REJ");
  listen();
  connect();
  server.events();
  step(server.connection().reject({}, wire::reject_by_program));
  run_for(1h);
  EXPECT_EQ(link.trace(), "REQ REJ REQ REJ");
  EXPECT_EQ(client.events(), CmEvents{RDMA_CM_EVENT_REJECTED});
  EXPECT_EQ(client.status, 28);
  EXPECT_EQ(server.events(), CmEvents{});
}

TEST_F(Cm, AReplyToAClientThatHasGoneIsRejected) {
  link.drop("REJ");
  listen();
  connect();
  client.manager.destroy(*client.id);
  accept();
  EXPECT_EQ(link.trace(), "REQ REJ REP REJ");
  EXPECT_EQ(server.events(), CmEvents{RDMA_CM_EVENT_REJECTED});
}

TEST_F(Cm, BothSidesLeaveTimeWaitAfterADisconnect) {
  establish();
  disconnect(client);
  disconnect(server);
  run_for(time_wait - 1ns);
  for (CmHost* host : {&client, &server}) {
    EXPECT_EQ(host->events(), CmEvents{RDMA_CM_EVENT_DISCONNECTED});
  }
  run_for(1ns);
  for (CmHost* host : {&client, &server}) {
    EXPECT_EQ(host->events(), CmEvents{RDMA_CM_EVENT_TIMEWAIT_EXIT});
  }
  EXPECT_EQ(link.trace(), "DREQ DREP");
  EXPECT_FALSE(clock.earliest());
}

TEST_F(Cm, ALostDisconnectRequestIsResent) {
  establish();
  link.drop("DREQ");
  disconnect(client);
  run_for(cm_timeout);
  EXPECT_EQ(link.trace(), "DREQ DREQ");
  EXPECT_EQ(server.events(), CmEvents{RDMA_CM_EVENT_DISCONNECTED});
}

TEST_F(Cm, ALostDisconnectReplyIsResentEvenAfterTheIdHasGone) {
  establish();
  link.drop("DREP");
  disconnect(client);
  server.manager.destroy(*server.id);
  run_for(cm_timeout);
  EXPECT_EQ(link.trace(), "DREQ DREP DREQ DREP");
  EXPECT_EQ(client.events(), CmEvents{RDMA_CM_EVENT_DISCONNECTED});
  EXPECT_EQ(client.status, 0);
}

TEST_F(Cm, DisconnectsThatCrossEndEachSideOnce) {
  establish();
  ASSERT_TRUE(client.connection().disconnect());
  disconnect(server);
  EXPECT_EQ(link.trace(), "DREQ DREQ DREP DREP");
  EXPECT_EQ(client.events(), CmEvents{RDMA_CM_EVENT_DISCONNECTED});
  EXPECT_EQ(server.events(), CmEvents{RDMA_CM_EVENT_DISCONNECTED});
}

TEST_F(Cm, AnUnansweredDisconnectStillEnds) {
  establish();
  link.cut = true;
  disconnect(client);
  run_for(all_retries);
  EXPECT_EQ(client.events(), CmEvents{RDMA_CM_EVENT_DISCONNECTED});
  EXPECT_EQ(client.status, -ETIMEDOUT);
  run_for(time_wait);
  EXPECT_EQ(client.events(), CmEvents{RDMA_CM_EVENT_TIMEWAIT_EXIT});
}

TEST_F(Cm, ADisconnectNeedsTheRightAddressIdAndQueuePair) {
  establish();
  const wire::Route route{.source = client.node.address, .destination = server.node.address};
  const wire::CmMessage genuine{.kind = wire::CmKind::disconnect_request,
                                .sender_id = client.id->number(),
                                .receiver_id = server.id->number(),
                                .qpn = server_qpn};
  wire::CmMessage wrong_id = genuine;
  wire::CmMessage wrong_qp = genuine;
  ++wrong_id.sender_id;
  ++wrong_qp.qpn;
  server.manager.receive(wire::encode(wrong_id), route);
  server.manager.receive(wire::encode(wrong_qp), route);
  server.manager.receive(wire::encode(genuine), {.source = server.node.address});
  EXPECT_EQ(server.events(), CmEvents{});
  server.manager.receive(wire::encode(genuine), route);
  EXPECT_EQ(server.events(), CmEvents{RDMA_CM_EVENT_DISCONNECTED});
}

TEST_F(Cm, ALostLookupReplyIsResentWithoutAskingTheProgramAgain) {
  space = RDMA_PS_UDP;
  type = IBV_QPT_UD;
  link.drop("SIDR_REP");
  listen();
  connect();
  accept();
  run_for(1h);
  EXPECT_EQ(link.trace(), "SIDR_REQ SIDR_REP SIDR_REQ SIDR_REP");
  EXPECT_EQ(client.events(), CmEvents{RDMA_CM_EVENT_ESTABLISHED});
  EXPECT_EQ(server.events(), CmEvents{});
}

}  // namespace
}  // namespace weft::test
