// Where iWARP differs from InfiniBand. CMakeLists.txt names the cases that these replace.

#include <arpa/inet.h>

#include "harness/cm.hpp"
#include "harness/pair.hpp"

namespace suite {
namespace {

using IwarpDevice = Alone;

SCENARIO(IwarpDevice, SaysWhatItIsAndWhatItLacks) {
  EXPECT_TRUE(is_iwarp());
  EXPECT_EQ(port.link_layer, IBV_LINK_LAYER_ETHERNET);
  EXPECT_EQ(std::tuple(device.max_sge_rd, device.max_ah, device.max_mcast_grp),
            std::tuple(1, 0, 0));
  EXPECT_EQ(device.device_cap_flags & (IBV_DEVICE_XRC | IBV_DEVICE_RC_RNR_NAK_GEN), 0U);
}

SCENARIO(IwarpDevice, HasReliableConnectionsOnly) {
  for (const ibv_qp_type type : {IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND}) {
    ibv_qp_init_attr request = qp_request({.type = type});
    expect_null(ibv_create_qp(pd, &request), EOPNOTSUPP);
  }
  expect_explanation({"RC"});
  ibv_ah_attr route = route_to(address());
  expect_null(ibv_create_ah(pd, &route), EOPNOTSUPP);
  CmNode side;
  expect_errno(rdma_bind_addr(side.make_id(RDMA_PS_UDP), Endpoint().native()), EOPNOTSUPP);
}

SCENARIO(IwarpDevice, PromisesNoOperationThatIwarpLacks) {
  for (const std::uint64_t operation :
       {IBV_QP_EX_WITH_SEND_WITH_IMM, IBV_QP_EX_WITH_ATOMIC_WRITE}) {
    ibv_qp_init_attr_ex request{.send_cq = send_cq,
                                .recv_cq = recv_cq,
                                .qp_type = IBV_QPT_RC,
                                .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                                .pd = pd,
                                .send_ops_flags = operation};
    expect_null(ibv_create_qp_ex(context, &request), EOPNOTSUPP);
  }
}

SCENARIO(IwarpDevice, ConnectsOnlyThroughRdmaCm) {
  bring_up(make_qp(), {}, IBV_QPS_RTR);
  expect_error(transition(IBV_QPS_RTS, address()).apply(qp), EINVAL);
  expect_explanation({"rdma_connect"});
  EXPECT_EQ(state_of(qp), IBV_QPS_RTR);
}

using Iwarp = RcPair;

SCENARIO(Iwarp, AReadTakesOnePiece) {
  expect_error(try_post(alice.qp, read_of({}, target).using_pieces({sink.first(1), sink.after(1)})),
               EINVAL);
  expect_explanation({"max_sge_rd"});
  expect_delivery();
}

SCENARIO(Iwarp, OnlyAWriteCarriesImmediateData) {
  expect_error(try_post(alice.qp, send_of(source).immediate(1)), EINVAL);
  expect_explanation({"IBV_WR_SEND_WITH_IMM"});
  for (const std::size_t size : {0UL, 10UL, room}) {
    bob.receive({});
    alice.perform(write_of(source.first(size), target).immediate(0x0102'0304));
    const ibv_wc got = bob.received();
    EXPECT_EQ(std::tuple(got.opcode, got.byte_len, ntohl(got.imm_data)),
              std::tuple(IBV_WC_RECV_RDMA_WITH_IMM, size, 0x0102'0304U));
    EXPECT_TRUE(bob.holds(target.first(size), greeting));
  }
}

SCENARIO(Iwarp, ASendThatFindsNoReceiveSucceedsAndThenEndsTheConnection) {
  alice.perform(send_of(source.first(8)));
  alice.expect_event(IBV_EVENT_QP_REQ_ERR);
  bob.expect_qp_event(IBV_EVENT_QP_REQ_ERR);
  EXPECT_EQ(std::tuple(state_of(alice.qp), bob.state()), std::tuple(IBV_QPS_ERR, IBV_QPS_ERR));
  expect_explanation({"no RNR retry", "gets Terminate 1/2/2"});
  expect_explanation({"sent Terminate 1/2/2", "no receive"});
}

SCENARIO(Iwarp, AWriteIsCheckedFrameByFrameAndStopsAtTheEndOfItsRegion) {
  const Buffer whole = bob([](Node& self) { return self.map(2 * mib); });
  const Buffer granted = bob([=](Node& self) { return self.enroll(whole.first(mib)); });
  alice.perform(write_of(alice.buffer(mib + 1).fill(1), granted), IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(bob.holds(granted.first(100), 1));
  EXPECT_TRUE(bob.is_blank(whole.after(mib)));
  expect_explanation({hex(granted.rkey), "by 1 bytes", "1/1/1"});
}

SCENARIO(Iwarp, ReadsNeedDepthsAndAccessFlagsMeanNothing) {
  connect({.access = 0});
  alice.perform(read_of(sink, target));
  connect({}, {.reads = 0});
  alice.perform(read_of(sink, target), IBV_WC_LOC_QP_OP_ERR);
  expect_explanation({"responder_resources"});
}

SCENARIO(Iwarp, AStoppedPeerHoldsUpOnlyItsOwnConnection) {
  const Buffer from = alice.buffer(32 * mib).fill(3);
  const Buffer to = bob.buffer(from.size);
  ibv_qp* const to_bob = alice.qp;
  bob.stop();
  alice.post(write_of(from, to).unsignaled());
  alice.loop_back();
  alice.perform(write_of(source, sink));
  EXPECT_TRUE(sink.holds(greeting));
  bob.resume();
  alice.qp = to_bob;
  alice.perform(read_of({}, {}));
  EXPECT_TRUE(bob.holds(to, 3));
}

SCENARIO(Iwarp, WhatWaitsForAStoppedPeerIsFlushedInOrder) {
  allow_explanations();
  bob.stop();
  alice.post(read_of(sink, target).id(0));
  for (unsigned id = 1; id < 10; ++id) alice.post(write_of(source, target).id(id).unsignaled());
  ok(move_to(alice.qp, IBV_QPS_ERR));
  for (unsigned id = 0; id < 10; ++id) EXPECT_EQ(alice.sent(IBV_WC_WR_FLUSH_ERR).wr_id, id);
  bob.resume();
}

SCENARIO(Iwarp, ASourceIsNotReadAfterItWasDeregistered) {
  const Buffer out = alice.buffer(32 * mib).fill(1);
  const Buffer in = bob.buffer(out.size);
  bob.stop();
  alice.post(write_of(out, in));
  alice.destroy(out.mr);
  out.clear();
  bob.resume();
  alice.sent(IBV_WC_LOC_PROT_ERR);
  bob.expect_qp_event(IBV_EVENT_QP_FATAL);
  EXPECT_TRUE(bob.holds(in.first(100), 1));
  expect_explanation({"sent Terminate 0/0/0"});
}

SCENARIO(Iwarp, AKilledPeerFlushesTheQueuePair) {
  allow_explanations();
  alice.receive(sink);
  bob.kill();
  alice.received(IBV_WC_WR_FLUSH_ERR);
  alice.perform(write_of(source, target), IBV_WC_WR_FLUSH_ERR);
}

SCENARIO(Iwarp, ABurstOfPostsLeavesWithoutAPoll) {
  for (unsigned round = 1; round <= 20; ++round) {
    const auto watcher = bob.start([round, word = target](Node&) {
      wait_until([&] { return word.word() == 100 * round; }, "the last write of the burst");
    });
    for (unsigned count = 100 * round - 99; count <= 100 * round; ++count) {
      source.set_word(count);
      alice.post(write_of(source.first(8), target).flag(IBV_SEND_INLINE).unsignaled());
    }
    watcher.get();
    alice.perform(write_of({}, {}));
  }
}

SCENARIO(Iwarp, WhatWasPostedArrivesAlthoughTheQueuePairIsDestroyedAtOnce) {
  for (unsigned id = 0; id < 100; ++id) bob.receive(target, id);
  for (unsigned id = 0; id < 100; ++id) alice.post(send_of(source.first(8)).unsignaled());
  alice.destroy(alice.qp);
  for (unsigned id = 0; id < 100; ++id) EXPECT_EQ(bob.received().wr_id, id);
}

using IwarpCm = CmPair;

SCENARIO(IwarpCm, PrivateDataHasItsExactLengthUpTo255) {
  const Endpoint address = listen();
  for (const std::uint8_t size : {0, 5, 255}) {
    client.call(address, parameters(size));
    server([size](CmNode& self) {
      const CmEvent request = self.take_request();
      EXPECT_TRUE(request.carries(size) && request.param.conn.private_data_len == size);
      self.accept(parameters(size));
      self.expect(RDMA_CM_EVENT_ESTABLISHED);
    });
    const CmEvent reply = client.expect(RDMA_CM_EVENT_ESTABLISHED);
    EXPECT_TRUE(reply.carries(size) && reply.param.conn.private_data_len == size);
  }
}

SCENARIO(IwarpCm, EachSideReadsNoDeeperThanTheOtherAllows) {
  client.call(listen(), {.responder_resources = 2, .initiator_depth = 8});
  server([](CmNode& self) {
    const rdma_conn_param got = self.take_request().param.conn;
    EXPECT_EQ(std::tuple(+got.responder_resources, +got.initiator_depth), std::tuple(8, 2));
    self.accept({.responder_resources = 4, .initiator_depth = 9});
    EXPECT_EQ(query(self.id->qp).max_rd_atomic, 2);
  });
  client.expect(RDMA_CM_EVENT_ESTABLISHED);
  const ibv_qp_attr got = query(client.id->qp);
  EXPECT_EQ(std::tuple(+got.max_rd_atomic, +got.max_dest_rd_atomic), std::tuple(4, 2));
}

SCENARIO(IwarpCm, ARejectHasAnErrnoForItsStatus) {
  const Endpoint address = listen();
  client.call(address);
  server([](CmNode& self) { ok(rdma_reject(self.take_request().id, private_bytes(255), 255)); });
  const CmEvent refusal = client.expect(RDMA_CM_EVENT_REJECTED);
  EXPECT_TRUE(refusal.status == -ECONNREFUSED && refusal.carries(255));

  client.call(address);
  server([](CmNode& self) { self.ids.destroy(self.take_request().id); });
  EXPECT_EQ(client.expect(RDMA_CM_EVENT_REJECTED).status, -ECONNREFUSED);

  server([](CmNode& self) { self.ids.destroy(self.listener); });
  client.call(address);
  EXPECT_EQ(client.expect(RDMA_CM_EVENT_REJECTED).status, -ECONNREFUSED);
  expect_explanation({"nothing listens", std::to_string(address.port())});
}

SCENARIO(IwarpCm, AClientThatGivesUpFailsTheAccept) {
  client.call(listen());
  server([](CmNode& self) {
    self.take_request();
    self.make_qp();
  });
  client.ids.destroy(client.id);
  server([](CmNode& self) {
    allow_explanations();
    if (rdma_accept(self.id, nullptr) != 0) return;
    EXPECT_EQ(self.expect(RDMA_CM_EVENT_CONNECT_ERROR).status, -ECONNRESET);
  });
}

SCENARIO(IwarpCm, AClientThatGivesUpClosesOnlyAfterTheAnswer) {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  Endpoint address;
  socklen_t size = sizeof(sockaddr_in);
  ok(bind(listener, address.native(), size));
  ok(::listen(listener, 1));
  ok(getsockname(listener, address.native(), &size));
  client.call(address);
  client.ids.destroy(client.id);

  const int caller = accept(listener, nullptr, nullptr);
  std::array<char, 512> bytes{};
  EXPECT_GT(read(caller, bytes.data(), bytes.size()), 16);
  EXPECT_EQ(std::string_view(bytes.data(), 16), "MPA ID Req Frame");
  expect_steady([&] { return !is_readable(caller); });
  EXPECT_EQ(write(caller, "MPA ID Rep Frame", 16), 16);
  wait_readable(caller);
  EXPECT_EQ(read(caller, bytes.data(), bytes.size()), 0);
  close(caller);
  close(listener);
}

SCENARIO(IwarpCm, RequestsBeyondTheBacklogWaitTheirTurn) {
  const Endpoint address =
      server([](CmNode& self) { return self.listen(Endpoint(), RDMA_PS_TCP, 1); });
  for (int i = 0; i < 40; ++i) client.call(address);
  server([](CmNode& self) {
    for (int i = 0; i < 40; ++i) {
      self.take_request();
      ok(rdma_migrate_id(self.id, self.make_channel()));
      self.accept();
    }
  });
  for (int i = 0; i < 40; ++i) client.expect(RDMA_CM_EVENT_ESTABLISHED);
}

SCENARIO(IwarpCm, APortIsTakenFromTcp) {
  Endpoint address = listen();
  const int tcp = socket(AF_INET, SOCK_STREAM, 0);
  expect_errno(bind(tcp, address.native(), sizeof(sockaddr_in)), EADDRINUSE);
  close(tcp);
  expect_errno(rdma_bind_addr(client.make_id(), Endpoint("0.0.0.0", address.port()).native()),
               EADDRINUSE);
  expect_explanation({"TCP"});
}

// Unlike on InfiniBand, both queue pairs are flushed unasked, and no TIMEWAIT_EXIT follows.
SCENARIO(IwarpCm, EveryWayToEndAConnectionTellsAndFlushesBothSides) {
  const Endpoint address = listen();
  const std::vector<std::function<void()>> ways{
      [&] { ok(rdma_disconnect(client.id)); }, [&] { ok(move_to(client.id->qp, IBV_QPS_ERR)); },
      [&] { ok(move_to(client.id->qp, IBV_QPS_SQD)); },
      [&] { ok(move_to(client.id->qp, IBV_QPS_RESET)); }, [&] { rdma_destroy_qp(client.id); }};
  for (const auto& end : ways) {
    connect(address);
    server([](CmNode& self) { self.verbs().receive({}); });
    end();
    client.expect(RDMA_CM_EVENT_DISCONNECTED);
    server([](CmNode& self) {
      self.expect(RDMA_CM_EVENT_DISCONNECTED);
      self.verbs().received(IBV_WC_WR_FLUSH_ERR);
      ok(rdma_disconnect(self.id));
      EXPECT_FALSE(is_readable(self.channel->fd));
    });
  }
  connect(address);
  server.kill();
  client.expect(RDMA_CM_EVENT_DISCONNECTED);
}

}  // namespace
}  // namespace suite
