// Connection events come in hardware's order, and none is lost.

#include "harness/cm.hpp"

namespace suite {
namespace {

/// Both sides are in this process, so the client is never too slow to be waited for.
struct LastReply {
  CmNode server;
  CmNode client;
  Endpoint address = server.listen();

  void expect_before_disconnected(std::size_t size, const std::function<void()>& hang_up) {
    client.call(address);
    server.take_request();
    server.accept();
    client.expect(RDMA_CM_EVENT_ESTABLISHED);
    server.expect(RDMA_CM_EVENT_ESTABLISHED);
    client.verbs().perform(read_of({}, {}));
    const Buffer landing = client.verbs().buffer(size);
    client.verbs().receive(landing);
    server.verbs().post(send_of(server.verbs().buffer(size).fill(1)));
    hang_up();
    client.expect(RDMA_CM_EVENT_DISCONNECTED);
    EXPECT_TRUE(landing.holds(1));
    client.verbs().received();
    client.ids.destroy(client.id);
  }
};

SCENARIO(LastReply, SucceedsThoughADisconnectFollowsAtOnce) {
  for (const std::size_t size : {std::size_t{5}, 40 * kib, mib}) {
    expect_before_disconnected(size, [&] {
      ok(rdma_disconnect(server.id));
      server.verbs().sent();
    });
    server.ids.destroy(server.id);
  }
}

SCENARIO(LastReply, ArrivesThoughTheIdIsDestroyedAtOnce) {
  for (const std::size_t size : {std::size_t{5}, 40 * kib, mib})
    expect_before_disconnected(size, [&] { server.ids.destroy(server.id); });
}

using SleepingClient = CmPair;

SCENARIO(SleepingClient, HasTheEventOfAReplyBeforeDisconnected) {
  const Endpoint address = listen();
  for (int round = 0; round < 5; ++round) {
    client.resolve(address);
    Node& node = client.verbs();
    ibv_comp_channel* const channel = node.own(ibv_create_comp_channel(node.context));
    client.make_qp({.recv_cq = node.make_cq(1, channel)});
    node.receive(node.buffer(8));
    ok(ibv_req_notify_cq(node.qp->recv_cq, 0));
    rdma_conn_param request = parameters();
    ok(rdma_connect(client.id, &request));
    answer();
    node.perform(read_of({}, {}));
    const auto replied = server.start([](CmNode& self) {
      self.verbs().post(send_of(self.verbs().buffer(8)));
      ok(rdma_disconnect(self.id));
      const ibv_wc completion = next_completion(self.verbs().send_cq);
      self.ids.destroy(self.id);
      return completion.status == IBV_WC_SUCCESS;
    });
    client.expect(RDMA_CM_EVENT_DISCONNECTED);
    const bool woken = is_readable(channel->fd);
    // The server gives up on a client that gets no core for long.
    if (replied.get()) {
      EXPECT_TRUE(woken);
      node.received();
    }
    client.ids.destroy(client.id);
  }
}

/// A later request shows that the server's adapter has dealt with all that came before it.
struct Unaccepted {
  Peer<CmNode> caller;
  CmNode server;
  Endpoint address = server.listen();

  void call() {
    caller([address = address](CmNode& self) { self.call(address); });
    server.take_request();
  }
};

SCENARIO(Unaccepted, IdHearsNothingOfAClientThatGivesUp) {
  allow_explanations();
  call();
  rdma_cm_id* const forsaken = server.id;
  caller([](CmNode& self) { self.ids.destroy(self.id); });
  call();
  expect_steady([&] { return !is_readable(server.channel->fd); });
  server.id = forsaken;
  server.make_qp();
  rdma_conn_param reply = parameters();
  expect_refused(rdma_accept(forsaken, &reply));
  EXPECT_FALSE(is_readable(server.channel->fd));
}

SCENARIO(Unaccepted, IdHearsNothingOfAClientThatDies) {
  allow_explanations();
  call();
  caller.kill();
  CmNode other;
  other.call(address);
  server.take_request();
  expect_steady([&] { return !is_readable(server.channel->fd); });
}

struct SecondServer {
  Peer<CmNode> second;
};
struct PausedOnOneHost : SecondServer, CmPair {};

SCENARIO(PausedOnOneHost, ServerMissesNoDisconnectAndDelaysNoOtherServer) {
  constexpr int count = 2000;  // more than a channel between two processes holds
  const Endpoint address = listen();
  std::vector<rdma_cm_id*> ids;
  const auto serving = server.start([](CmNode& self) {
    for (int made = 0; made < count; ++made) {
      self.take_request();
      self.accept();
      self.ids.disown(self.expect(RDMA_CM_EVENT_ESTABLISHED).id);
    }
  });
  for (int made = 0; made < count; ++made) {
    client.call(address);
    ids.push_back(client.ids.disown(client.expect(RDMA_CM_EVENT_ESTABLISHED).id));
  }
  serving.get();
  server.stop();
  for (rdma_cm_id* const id : ids) {
    ok(rdma_disconnect(id));
    ok(release(id));
  }
  client.call(second([](CmNode& self) { return self.listen(); }));
  second([](CmNode& self) {
    self.take_request();
    self.accept();
  });
  client.expect(RDMA_CM_EVENT_ESTABLISHED);
  server.resume();
  server([](CmNode& self) {
    for (int heard = 0; heard < count; ++heard)
      ok(release(self.expect(RDMA_CM_EVENT_DISCONNECTED).id));
  });
}

}  // namespace
}  // namespace suite
