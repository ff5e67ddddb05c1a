// Connecting, closing and reconnecting.
#include <rdma/rdma_cma.h>

#include <deque>
#include <thread>

#include "fixture.hpp"

namespace {
/// The next event of this id is reported as the removal of its device.
thread_local const rdma_cm_id* doomed = nullptr;
}  // namespace

extern "C" int __real_rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event);
extern "C" int __wrap_rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  const int outcome = __real_rdma_get_cm_event(channel, event);
  if (outcome == 0 && (*event)->id == doomed) {
    (*event)->event = RDMA_CM_EVENT_DEVICE_REMOVAL;
    doomed = nullptr;
  }
  return outcome;
}

namespace weft::test {
namespace {

using Connecting = Fixture;

TEST_F(Connecting, TakesOneBlockingCallOnEachSide) {
  std::jthread serving([&] {
    Connection link = must(listener.accept({}, patience));
    must(link.wait(link.send(must(link.next_message(patience))), patience));
    EXPECT_EQ(code_of(link.next_message(patience)), ECONNRESET);
  });
  Connection link = must(connect(listener.address(), {.timeout = patience}));
  must(link.send(copy_of("echo")));
  EXPECT_EQ(must(link.next_message(patience)).text(), "echo");
  must(link.close(patience));
  EXPECT_EQ(link.reason().code, ESHUTDOWN);
  EXPECT_EQ(code_of(link.send({})), ENOTCONN);
}

TEST_F(Connecting, CarriesPrivateDataAndReadDepths) {
  Connection client = started({.private_data = bytes_of("ask"),
                               .reads = {.outgoing = 2, .incoming = 4},
                               .ack_timeout = 100ms,
                               .rnr_delay = 1ms,
                               .source = here});
  Request request = request_of(client);
  EXPECT_TRUE(text_of(request.private_data()).starts_with("ask"));
  EXPECT_EQ(request.peer_address().host(), "10.77.0.1");
  Connection server = must(std::move(request).prepare(on_queue()));
  must(server.set_private_data(bytes_of("answer")));
  must(server.start());
  must(client.wait_until_established(patience));
  EXPECT_TRUE(text_of(client.peer_private_data()).starts_with("answer"));
  EXPECT_EQ(client.local_address(), server.peer_address());
  EXPECT_EQ(server.read_depths().outgoing, 4);
  EXPECT_EQ(server.read_depths().incoming, 2);
}

TEST_F(Connecting, ARejectionCarriesPrivateData) {
  Connection client = started();
  must(request_of(client).reject(bytes_of("busy")));
  EXPECT_EQ(code_of(client.wait_until_established(patience)), ECONNREFUSED);
  EXPECT_TRUE(text_of(client.peer_private_data()).starts_with("busy"));
}

TEST_F(Connecting, ADroppedRequestOrUnstartedConnectionRejects) {
  Connection first = started();
  request_of(first);
  EXPECT_EQ(code_of(first.wait_until_established(patience)), ECONNREFUSED);
  Connection second = started();
  must(request_of(second).prepare());
  EXPECT_EQ(code_of(second.wait_until_established(patience)), ECONNREFUSED);
}

TEST_F(Connecting, TimesOutWhenNobodyAnswers) {
  EXPECT_EQ(code_of(connect(listener.address(), {.timeout = 20ms})), ETIMEDOUT);
  EXPECT_EQ(code_of(must(listen(here)).accept({}, 1ms)), ETIMEDOUT);
}

TEST_F(Connecting, NamesTheOptionAtFault) {
  const auto complaint = [&](const ConnectionOptions& options) {
    return connect(listener.address(), options).error().message();
  };
  EXPECT_NE(complaint({.queues = {.send_depth = 1U << 30}}).find("send_depth"), std::string::npos);
  EXPECT_NE(complaint({.queues = {.parts = 99}}).find("parts"), std::string::npos);
  EXPECT_NE(complaint({.retry_count = 8}).find("retry_count"), std::string::npos);
  const std::vector<std::byte> large(256);
  EXPECT_NE(complaint({.private_data = large}).find("private_data"), std::string::npos);
}

TEST_F(Connecting, ClosedComesAfterEveryMessageAndEveryBuffer) {
  auto [client, server] = connected({}, {.receive_size = 0});
  for (int count = 0; count < 3; ++count) must(server.receive(must(domain.allocate(16))));
  must(client.send(copy_of("last"), {.silent = true}));
  must(client.close(patience));
  std::vector<Completion> seen = until_closed(server);
  ASSERT_EQ(seen.size(), 4U);
  EXPECT_EQ(seen[0].buffer().text(), "last");
  EXPECT_EQ(code_of(seen[2]), ECANCELED);
  EXPECT_EQ(seen[2].buffer().capacity(), 16U);
  EXPECT_EQ(code_of(seen[3]), ECONNRESET);
}

TEST_F(Connecting, AConnectionCanBeDestroyedInItsOwnHandler) {
  Connection client = started();
  std::optional<Connection> server = accepted(client, {.queues = {.context = &server}});
  for (int count = 0; count < 3; ++count) must(client.wait(client.send({}), patience));
  int handled = 0;
  bool client_closed = false;
  loop(
      [&](Completion& each) {
        client_closed = client_closed || each.operation() == Operation::closed;
        if (each.context() != &server) return;
        ++handled;
        server.reset();
      },
      [&] { return client_closed; });
  EXPECT_EQ(handled, 1);
}

TEST_F(Connecting, AFailedRequestClosesBothEnds) {
  auto [client, server] = connected();
  must(client.read(must(domain.allocate(8)), must(RemoteSlice::from_wire({0x1234}, 4096, 8))));
  const std::vector<Completion> seen = until_closed(client);
  ASSERT_EQ(seen.size(), 2U);
  EXPECT_FALSE(seen[0]);
  EXPECT_FALSE(server.next_message(patience));
}

TEST_F(Connecting, ReconnectsThroughRefusalsWithItsBuffers) {
  Connection client = started({.receive_size = 0});
  Buffer kept = holding("kept");
  accepted(client);
  until_closed(client);
  must(client.receive(must(domain.allocate(8)), 5));
  must(client.reconnect({.first = 1ms}));
  for (int refusal = 0; refusal < 3; ++refusal) request_of(client);
  Connection server = accepted(client);
  must(client.send(std::move(kept)));
  must(server.send(must(server.next_message(patience))));
  Completion echo = client.next_message(patience);
  EXPECT_EQ(echo.tag(), 5U);
  EXPECT_EQ(echo.buffer().text(), "kept");
  EXPECT_EQ(code_of(server.reconnect()), EOPNOTSUPP);
}

TEST_F(Connecting, ARemovedDeviceIsReportedAndNotTriedAgain) {
  auto [client, server] = connected({.receive_size = 0});
  must(client.receive(must(domain.allocate(16))));
  doomed = client.native_id();
  server.disconnect();
  std::vector<Completion> seen = until_closed(client);
  ASSERT_EQ(seen.size(), 2U);
  EXPECT_EQ(seen[0].buffer().capacity(), 16U);
  EXPECT_EQ(code_of(seen[1]), ENODEV);
  EXPECT_EQ(code_of(client.reconnect()), ENODEV);
}

TEST_F(Connecting, GivesUpAfterItsAttempts) {
  Connection client = started({.retry = {.attempts = 2, .first = 1ms}});
  request_of(client);
  request_of(client);
  EXPECT_EQ(code_of(until_closed(client).back()), ECONNREFUSED);
}

TEST_F(Connecting, OneLoopServesManyConnectionsAndThenSleeps) {
  constexpr std::size_t count = 40;
  std::deque<Connection> clients;
  std::deque<Connection> servers;
  for (std::size_t index = 0; index < count; ++index) {
    Connection& client = clients.emplace_back(started());
    client.set_context(&client);
  }
  std::size_t arrived = 0;
  const auto handler = [&](Completion& each) {
    must(each.status());
    auto* const client = static_cast<Connection*>(each.context());
    if (client != nullptr) must(client->send(copy_of("hi"), {.silent = true}));
    arrived += each.operation() == Operation::receive ? 1 : 0;
  };
  while (arrived < count) {
    std::array<pollfd, 2> watched{{{queue.fd(), POLLIN}, {listener.fd(), POLLIN}}};
    ASSERT_GT(poll(watched.data(), watched.size(), Deadline(patience).poll_timeout()), 0);
    if (auto request = must(listener.poll())) {
      must(servers.emplace_back(must(std::move(*request).prepare(on_queue()))).start());
    }
    must(queue.dispatch(handler));
  }
  int wakes = 0;
  for (; wakes < 1000 && is_readable(queue.fd(), 0ms); ++wakes) must(queue.dispatch(handler));
  EXPECT_LT(wakes, 1000);
}

}  // namespace
}  // namespace weft::test
