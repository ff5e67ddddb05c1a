// Making, refusing and ending rdma_cm connections.

#include <rdma/rdma_verbs.h>
#include <sys/resource.h>

#include "harness/cm.hpp"

namespace suite {
namespace {

// Reasons in the InfiniBand CM's REJ message.
constexpr int invalid_service_id = 8;
constexpr int consumer_reject = 28;

// What that CM's messages leave for private data.
constexpr std::uint8_t request_room = 56;
constexpr std::uint8_t reply_room = 196;
constexpr std::uint8_t reject_room = 148;

using CmConnect = CmPair;

SCENARIO(CmConnect, WorksOverIpv4AndIpv6AndBothSidesAgreeOnTheAddresses) {
  for (const std::string& host : {flags.address, flags.address6}) {
    const Endpoint address = listen(Endpoint(host));
    connect(address);
    EXPECT_EQ(state_of(client.id->qp), IBV_QPS_RTS);
    server([address, clients = Endpoint(rdma_get_local_addr(client.id))](CmNode& self) {
      EXPECT_TRUE(Endpoint(rdma_get_local_addr(self.id)) == address);
      EXPECT_TRUE(Endpoint(rdma_get_peer_addr(self.id)) == clients);
      EXPECT_EQ(self.id->context, self.listener->context);
    });
    expect_delivery();
  }
}

SCENARIO(CmConnect, ReachesAWildcardListener) {
  connect(Endpoint(flags.address, listen(Endpoint("0.0.0.0")).port()));
  connect(Endpoint(flags.address6, listen(Endpoint("::")).port()));
}

SCENARIO(CmConnect, ReachesAListenerOfTheSameProcess) {
  CmNode neighbour;
  client.call(neighbour.listen());
  neighbour.take_request();
  neighbour.accept();
  client.expect(RDMA_CM_EVENT_ESTABLISHED);
  neighbour.expect(RDMA_CM_EVENT_ESTABLISHED);
}

SCENARIO(CmConnect, AllowsOneSidedOperations) {
  connect(listen());
  const Buffer remote = server([](CmNode& self) { return self.verbs().buffer(8); });
  Node& node = client.verbs();
  const Buffer local = node.buffer(8);
  local.set_word(40);
  node.perform(write_of(local, remote));
  node.perform(fetch_add(local, remote, 2));
  node.perform(read_of(local, remote));
  EXPECT_EQ(local.word(), 42U);
}

SCENARIO(CmConnect, CarriesPrivateDataUpToTheLimits) {
  client.resolve(listen());
  client.make_qp();
  rdma_conn_param request = parameters(request_room + 1);
  expect_errno(rdma_connect(client.id, &request), EINVAL);
  request = parameters(request_room);
  ok(rdma_connect(client.id, &request));
  server([](CmNode& self) {
    EXPECT_TRUE(self.take_request().carries(request_room));
    self.accept(parameters(reply_room));
  });
  EXPECT_TRUE(client.expect(RDMA_CM_EVENT_ESTABLISHED).carries(reply_room));
}

SCENARIO(CmConnect, PadsShortPrivateDataAndRefusesAReplyThatIsTooLong) {
  client.call(listen(), parameters(5));
  server([](CmNode& self) {
    const CmEvent request = self.take_request();
    EXPECT_TRUE(request.carries(5));
    EXPECT_EQ(request.param.conn.private_data_len, request_room);
    self.make_qp();
    rdma_conn_param reply = parameters(reply_room + 1);
    expect_errno(rdma_accept(self.id, &reply), EINVAL);
  });
}

SCENARIO(CmConnect, PassesParametersToTheOtherSideAndToTheQueuePairs) {
  client.resolve(listen());
  std::uint8_t timeout = 19;
  ok(rdma_set_option(client.id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1));
  client.make_qp();
  rdma_conn_param request{
      .responder_resources = 2, .initiator_depth = 8, .retry_count = 5, .rnr_retry_count = 3};
  ok(rdma_connect(client.id, &request));
  const std::uint32_t servers_qpn = server([qpn = client.id->qp->qp_num](CmNode& self) {
    const rdma_conn_param got = self.take_request().param.conn;
    EXPECT_EQ(std::tuple(+got.responder_resources, +got.initiator_depth), std::tuple(8, 2));
    EXPECT_EQ(std::tuple(+got.retry_count, +got.rnr_retry_count, got.qp_num),
              std::tuple(5, 3, qpn));
    self.accept({.responder_resources = 4, .initiator_depth = 2, .rnr_retry_count = 6});
    EXPECT_EQ(query(self.id->qp).rnr_retry, 3);
    return self.id->qp->qp_num;
  });
  EXPECT_EQ(client.expect(RDMA_CM_EVENT_ESTABLISHED).param.conn.qp_num, servers_qpn);
  const ibv_qp_attr got = query(client.id->qp);
  EXPECT_EQ(got.dest_qp_num, servers_qpn);
  EXPECT_EQ(std::tuple(+got.max_rd_atomic, +got.max_dest_rd_atomic), std::tuple(4, 2));
  EXPECT_EQ(std::tuple(+got.timeout, +got.retry_cnt, +got.rnr_retry), std::tuple(19, 5, 6));
}

SCENARIO(CmConnect, RequestsWaitInTheBacklog) {
  static constexpr int backlog = 8;
  const Endpoint address =
      server([](CmNode& self) { return self.listen(Endpoint(), RDMA_PS_TCP, backlog); });
  for (int i = 0; i < backlog; ++i) client.call(address);
  server([](CmNode& self) {
    std::vector<rdma_cm_id*> waiting(backlog);
    for (rdma_cm_id*& id : waiting) id = self.take_request().id;
    for (rdma_cm_id* const id : waiting) {
      self.id = id;
      self.accept();
    }
  });
  for (int i = 0; i < backlog; ++i) client.expect(RDMA_CM_EVENT_ESTABLISHED);
}

SCENARIO(CmConnect, OutlivesItsListener) {
  connect(listen());
  server([](CmNode& self) { self.ids.destroy(self.listener); });
  expect_delivery();
}

/// Moves a QP that rdma_cm does not manage, with the attributes that it proposes.
void follow_cm(CmNode& side, std::initializer_list<ibv_qp_state> states) {
  for (const ibv_qp_state state : states) {
    Transition step{{.qp_state = state}, 0};
    ok(rdma_init_qp_attr(side.id, &step.attributes, &step.mask));
    ok(step.apply(side.verbs().qp));
  }
}

SCENARIO(CmConnect, WorksWithQueuePairsMadeElsewhere) {
  client.resolve(listen());
  rdma_conn_param request = parameters();
  request.qp_num = client.verbs().make_qp().qpn;
  ok(rdma_connect(client.id, &request));
  server([](CmNode& self) {
    self.take_request();
    rdma_conn_param reply = parameters(3);
    reply.qp_num = self.verbs().make_qp().qpn;
    follow_cm(self, {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS});
    ok(rdma_accept(self.id, &reply));
  });
  EXPECT_TRUE(client.expect(RDMA_CM_EVENT_CONNECT_RESPONSE).carries(3));
  follow_cm(client, {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS});
  ok(rdma_establish(client.id));
  server([](CmNode& self) { self.expect(RDMA_CM_EVENT_ESTABLISHED); });
  expect_delivery();
}

SCENARIO(CmConnect, AThousandTimesNeedsFewDescriptors) {
  const auto limit_descriptors = [](CmNode&) {
    const rlimit limit{256, 256};
    ok(setrlimit(RLIMIT_NOFILE, &limit));
  };
  limit_descriptors(client);
  server(limit_descriptors);
  const Endpoint address = listen();
  for (int i = 0; i < 1000; ++i) {
    connect(address);
    if (i % 100 == 99) expect_delivery();
  }
}

using CmRefuse = CmPair;

SCENARIO(CmRefuse, ARejectCarriesPrivateDataUpToItsLimit) {
  const Endpoint address = listen();
  client.call(address);
  server([](CmNode& self) {
    self.take_request();
    expect_errno(rdma_reject(self.id, private_bytes(reject_room + 1), reject_room + 1), EINVAL);
    ok(rdma_reject(self.id, private_bytes(reject_room), reject_room));
  });
  const CmEvent refusal = client.expect(RDMA_CM_EVENT_REJECTED);
  EXPECT_EQ(refusal.status, consumer_reject);
  EXPECT_TRUE(refusal.carries(reject_room));
  connect(address);
}

SCENARIO(CmRefuse, WhenNobodyListens) {
  const Endpoint address = listen();
  server([](CmNode& self) { self.ids.destroy(self.listener); });
  client.call(address);
  EXPECT_EQ(client.expect(RDMA_CM_EVENT_REJECTED).status, invalid_service_id);
}

SCENARIO(CmRefuse, WhenThePortIsBoundButNotListening) {
  client.call(server([](CmNode& self) {
    rdma_cm_id* const id = self.make_id();
    ok(rdma_bind_addr(id, Endpoint().native()));
    return Endpoint(rdma_get_local_addr(id));
  }));
  EXPECT_EQ(client.expect(RDMA_CM_EVENT_REJECTED).status, invalid_service_id);
}

SCENARIO(CmRefuse, WhenTheServerDestroysTheRequest) {
  client.call(listen());
  server([](CmNode& self) { self.ids.destroy(self.take_request().id); });
  EXPECT_EQ(client.expect(RDMA_CM_EVENT_REJECTED).status, consumer_reject);
}

SCENARIO(CmRefuse, WhenTheListenerGoesWithTheRequestUnread) {
  client.call(listen());
  server([](CmNode& self) {
    wait_readable(self.channel->fd);
    self.ids.destroy(self.listener);
    EXPECT_FALSE(is_readable(self.channel->fd));
  });
  client.expect(RDMA_CM_EVENT_REJECTED);
}

SCENARIO(CmRefuse, WhenTheClientGivesUp) {
  client.call(listen());
  server([](CmNode& self) {
    self.take_request();
    self.make_qp();
  });
  client.ids.destroy(client.id);
  server([](CmNode& self) {
    allow_explanations();
    // Accepting fails if the news has already arrived. Linux then reports no event.
    if (rdma_accept(self.id, nullptr) == 0) self.expect(RDMA_CM_EVENT_REJECTED);
  });
}

struct CmDisconnect : CmPair {
  CmDisconnect() { connect(listen()); }
};

SCENARIO(CmDisconnect, TellsBothSidesFlushesAndEndsInTimewaitExit) {
  const auto post_receive = [](CmNode& self) { self.verbs().receive({}); };
  post_receive(client);
  server(post_receive);
  ok(rdma_disconnect(client.id));
  server([](CmNode& self) {
    self.expect(RDMA_CM_EVENT_DISCONNECTED);
    ok(rdma_disconnect(self.id));
  });
  client.expect(RDMA_CM_EVENT_DISCONNECTED);
  const auto finish = [](CmNode& self) {
    self.verbs().received(IBV_WC_WR_FLUSH_ERR);
    EXPECT_EQ(self.expect(RDMA_CM_EVENT_TIMEWAIT_EXIT).id, self.id);
  };
  finish(client);
  server(finish);
}

SCENARIO(CmDisconnect, ByBothSidesAtOnceTellsEachOnce) {
  const auto hang_up = [](CmNode& self) {
    ok(rdma_disconnect(self.id));
    self.expect(RDMA_CM_EVENT_DISCONNECTED);
    ok(rdma_disconnect(self.id));  // Linux answers the peer's request only now
    self.expect(RDMA_CM_EVENT_TIMEWAIT_EXIT);
  };
  const auto servers_part = server.start(hang_up);
  hang_up(client);
  servers_part.get();
}

SCENARIO(CmDisconnect, FollowsWhenThePeerDestroysItsId) {
  server([](CmNode& self) { self.ids.destroy(self.id); });
  client.expect(RDMA_CM_EVENT_DISCONNECTED);
}

SCENARIO(CmDisconnect, FollowsWhenThePeerIsKilled) {
  allow_explanations();
  server.kill();
  EXPECT_EQ(client.expect(RDMA_CM_EVENT_DISCONNECTED).id, client.id);
  ok(rdma_disconnect(client.id));
}

using CmKilled = CmPair;

SCENARIO(CmKilled, ServerRejectsTheRequestThatItHadTaken) {
  allow_explanations();
  client.call(listen());
  server([](CmNode& self) { self.take_request(); });
  server.kill();
  EXPECT_EQ(client.expect(RDMA_CM_EVENT_REJECTED).status, 28);
}

SCENARIO(CmKilled, ClientWithdrawsItsRequest) {
  allow_explanations();
  server([address = client.listen()](CmNode& self) { self.call(address); });
  client.take_request();
  server.stop();
  client.accept();
  server.kill();
  client.expect(RDMA_CM_EVENT_REJECTED);
}

SCENARIO(CmDisconnect, IsReportedOnTheChannelThatTheIdMovedTo) {
  rdma_event_channel* const other = client.make_channel();
  ok(rdma_migrate_id(client.id, other));
  server([](CmNode& self) { ok(rdma_disconnect(self.id)); });
  expect_cm_event(other, RDMA_CM_EVENT_DISCONNECTED);
}

using CmSynchronous = CmPair;

SCENARIO(CmSynchronous, AnIdWithoutAChannelReturnsEachResult) {
  Endpoint address = listen();
  ok(rdma_create_id(nullptr, &client.id, nullptr, RDMA_PS_TCP));
  client.ids.own(client.id);
  ok(rdma_resolve_addr(client.id, nullptr, address.native(), 20'000));
  ok(rdma_resolve_route(client.id, 20'000));
  client.make_qp();
  const auto rejected =
      server.start([](CmNode& self) { ok(rdma_reject(self.take_request().id, nullptr, 0)); });
  allow_explanations();
  expect_errno(rdma_connect(client.id, nullptr), ECONNREFUSED);
  EXPECT_EQ(client.id->event->event, RDMA_CM_EVENT_REJECTED);
  rejected.get();
}

/// Makes an id with everything left to the library: no channel, domain or CQs.
rdma_cm_id* make_endpoint(CmNode& side, std::uint16_t port, int info_flags) {
  const rdma_addrinfo hints{.ai_flags = info_flags, .ai_port_space = RDMA_PS_TCP};
  rdma_addrinfo* info = nullptr;
  ok(rdma_getaddrinfo(flags.address.c_str(), std::to_string(port).c_str(), &hints, &info));
  ibv_qp_init_attr request{.cap = {4, 4, 1, 1, 16}, .sq_sig_all = 1};
  rdma_cm_id* id = nullptr;
  ok(rdma_create_ep(&id, side.ids.own(info), nullptr, &request));
  side.ids.defer([id] {
    rdma_destroy_ep(id);
    return 0;
  });
  return id;
}

SCENARIO(CmSynchronous, EndpointsConnectAndExchangeAMessage) {
  const std::uint16_t port = server([](CmNode& self) {
    self.listener = make_endpoint(self, 0, RAI_PASSIVE);
    ok(rdma_listen(self.listener, 1));
    return ntohs(rdma_get_src_port(self.listener));
  });
  const auto served = server.start([](CmNode& self) {
    ok(rdma_get_request(self.listener, &self.id));
    const Buffer inbox = self.verbs().map(16);
    ibv_mr* const mr = self.ids.own(rdma_reg_msgs(self.ids.own(self.id), inbox.data, inbox.size));
    ok(rdma_post_recv(self.id, nullptr, inbox.data, inbox.size, mr));
    ok(rdma_accept(self.id, nullptr));
    ibv_wc got{};
    EXPECT_EQ(rdma_get_recv_comp(self.id, &got), 1);
    EXPECT_TRUE(got.status == IBV_WC_SUCCESS && inbox.holds(1));
  });
  client.id = make_endpoint(client, port, 0);
  ok(rdma_connect(client.id, nullptr));
  const Buffer message = client.verbs().map(16).fill(1);
  ok(rdma_post_send(client.id, nullptr, message.data, message.size, nullptr, IBV_SEND_INLINE));
  ibv_wc sent{};
  EXPECT_EQ(rdma_get_send_comp(client.id, &sent), 1);
  EXPECT_EQ(sent.status, IBV_WC_SUCCESS);
  served.get();
}

}  // namespace
}  // namespace suite
