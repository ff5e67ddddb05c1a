// A peer that is killed, stopped, forks, execs or exits.

#include <sys/socket.h>
#include <sys/wait.h>

#include "harness/decoy.hpp"
#include "harness/pair.hpp"

namespace suite {
namespace {

using Killed = Pair;

SCENARIO(Killed, PeerEndsASendInRetryExceeded) {
  connect(impatient);
  expect_delivery();
  bob.receive(target);
  bob.kill();
  alice.post(send_of(source.first(8)));
  alice.post(send_of(source));
  alice.sent(IBV_WC_RETRY_EXC_ERR);
  alice.sent(IBV_WC_WR_FLUSH_ERR);
  expect_explanation();
}

SCENARIO(Killed, PeerEndsARepeatedWriteInRetryExceeded) {
  connect(impatient);
  warm_up(target);
  bob.kill();
  alice.perform(write_of(source.first(8), target), IBV_WC_RETRY_EXC_ERR);
}

SCENARIO(Killed, PeerEndsAnEndlessWaitForAReceive) {
  connect(impatient);
  alice.post(send_of(source));
  expect_steady([&] { return is_empty(alice.send_cq); });
  bob.kill();
  alice.sent(IBV_WC_RETRY_EXC_ERR);
}

SCENARIO(Killed, PeerWakesASenderThatSleepsOnAChannel) {
  ibv_comp_channel* const channel = alice.own(ibv_create_comp_channel(alice.context));
  QpOptions options = impatient;
  options.send_cq = alice.make_cq(4, channel);
  connect(options, {});
  ok(ibv_req_notify_cq(options.send_cq, 0));
  alice.post(send_of(source));
  bob.kill();
  wait_readable(channel->fd);
  alice.sent(IBV_WC_RETRY_EXC_ERR);
}

struct Carol {
  RemoteNode carol;
};
struct Trio : Carol, Pair {};

SCENARIO(Trio, AWriterKilledInMidStreamDoesNotDisturbTheOthers) {
  allow_explanations();
  const Buffer landing = alice.buffer(4 * mib);
  connect_nodes(alice, carol, {}, {});
  std::ignore = carol.start([=](Node& self) {
    const Buffer out = self.buffer(landing.size).fill(1);
    while (true) self.perform(write_of(out, landing));
  });
  for (int i = 0; i < 3; ++i) {
    landing.first(8).clear();
    wait_until([&] { return landing.word() != 0; }, "Carol's writes");
  }
  carol.kill();
  alice.destroy(landing.mr);
  alice.destroy(alice.qp);
  connect();
  expect_delivery();
}

SCENARIO(Trio, DatagramsToAStoppedPeerCompleteAndDoNotBlockTheOthers) {
  allow_explanations();
  const QpOptions datagram{.type = IBV_QPT_UD};
  connect_nodes(alice, carol, datagram, datagram);
  const Address carols = carol([](Node& self) { return self.address(); });
  const Work message = send_of(source.first(alice.mtu())).to(alice.make_ah(carols), carols.qpn);
  carol.receive(carol.buffer(room));
  alice.perform(message);
  carol.received();
  carol.stop();
  for (int i = 0; i < 10'000; ++i) alice.perform(message);
  connect();
  expect_delivery();
  carol.resume();
}

/// On one host the adapter knows that the peer lives. keeper_test.cpp has the cases for a network.
struct StoppedOnOneHost : Pair {
  static constexpr QpOptions hasty{.timeout = 8, .retry_cnt = 1};  // would give up after 2 ms

  void expect_patience() {
    expect_steady([&] { return is_empty(alice.send_cq); }, std::chrono::milliseconds(200));
  }
};

SCENARIO(StoppedOnOneHost, PeerCausesNoErrorFarBeyondTheRetryTimeout) {
  connect(hasty);
  expect_delivery();
  const Buffer large = bob.buffer(4 * mib);
  bob.receive(large);
  bob.stop();
  alice.post(send_of(alice.buffer(large.size).fill(2)));
  alice.post(fetch_add(sink, target.after(kib), 1));
  expect_patience();
  bob.resume();
  alice.sent();
  alice.sent();
  bob.received();
  EXPECT_TRUE(bob.holds(large, 2));
  EXPECT_EQ(bob.word(target.after(kib)), 1U);
}

SCENARIO(StoppedOnOneHost, PeerCanBeStoppedBeforeFirstContact) {
  const Address alices = alice.make_qp();
  const Address bobs = bob.make_qp();
  bob.bring_up(alices);
  bob.receive(target);
  bob.stop();
  alice.bring_up(bobs, hasty);
  alice.post(send_of(source));
  expect_patience();
  bob.resume();
  alice.sent();
}

SCENARIO(StoppedOnOneHost, PeerIsMissedOnceItIsKilled) {
  connect(hasty);
  expect_delivery();
  bob.stop();
  alice.post(send_of(source));
  expect_patience();
  bob.kill();
  alice.sent(IBV_WC_RETRY_EXC_ERR);
}

SCENARIO(StoppedOnOneHost, PeerNeverSeesWhatAFlushedSourceHoldsLater) {
  connect();
  expect_delivery();
  const Buffer out = alice.buffer(4 * mib).fill(2);
  const Buffer in = bob.buffer(out.size);
  allow_explanations();
  bob.receive(in);
  bob.stop();
  alice.post(send_of(out));
  ok(move_to(alice.qp, IBV_QPS_ERR));
  alice.sent(IBV_WC_WR_FLUSH_ERR);
  out.fill(3);
  bob.resume();
  connect();
  expect_delivery();
  EXPECT_FALSE(bob.holds(in.first(64), 3));
}

using Exit = RcPair;

SCENARIO(Exit, RightAfterTheReceiveCompletionStillAcknowledges) {
  bob.receive(target);
  std::ignore = bob.start([](Node& self) {
    self.received();
    _exit(0);
  });
  alice.post(send_of(source.first(8)));
  bob.wait_for_exit();
  alice.sent();
}

SCENARIO(Exit, RightAfterTheSendCompletionStillDelivers) {
  alice.receive(sink);
  std::ignore = bob.start([out = target](Node& self) {
    self.perform(send_of(out.fill(2)));
    std::exit(0);
  });
  bob.wait_for_exit();
  alice.received();
  EXPECT_TRUE(sink.holds(2));
}

/// Both processes inherit the socket. It reaches its end when Alice's process does.
struct Lifeline {
  std::array<int, 2> ends{};

  Lifeline() { ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data())); }
};
struct Fork : Lifeline, Pair {};

SCENARIO(Fork, LeavesTheParentsConnectionAlone) {
  connect();
  warm_up(target);
  const auto fork_and_reap = [](Node&) { expect_success_of(fork_child([] {})); };
  fork_and_reap(alice);
  bob(fork_and_reap);
  alice.perform(write_of(source.fill(2), target));
  EXPECT_TRUE(bob.holds(target, 2));
  expect_delivery();
}

SCENARIO(Fork, ChildThatOutlivesItsParentDoesNotHideTheDeath) {
  connect(impatient);
  warm_up(target);
  bob([ends = ends](Node&) {
    fork_child([=] {
      close(ends[0]);
      const Control line{ends[1]};
      line.put(true);
      char end = 0;
      line.read(&end, 1);
    });
  });
  Control{ends[0]}.take<bool>();
  bob.kill();
  allow_explanations();  // on iWARP there is one if the READ leaves before the close is seen
  alice.perform(read_of(sink, target), is_iwarp() ? IBV_WC_WR_FLUSH_ERR : IBV_WC_RETRY_EXC_ERR);
}

SCENARIO(Fork, ChildOpensTheDeviceAfresh) {
  connect();
  expect_delivery();
  const Address parents = alice.make_qp();
  const pid_t child = fork_child([&] {
    limit_lifetime();
    Node fresh;
    Control{ends[1]}.put(fresh.make_qp());
    fresh.bring_up(parents);
    fresh.receive(fresh.buffer(room));
    EXPECT_EQ(fresh.received().byte_len, room);
  });
  alice.bring_up(Control{ends[0]}.take<Address>());
  allow_explanations();  // the send may come before the child is ready
  alice.perform(send_of(source));
  expect_success_of(child);
}

SCENARIO(Fork, ChildMakesNewObjectsOnAnInheritedContext) {
  connect();
  expect_delivery();
  expect_success_of(fork_child([&] {
    limit_lifetime();
    Node heir(alice.context);
    heir.loop_back();
    const Buffer landing = heir.buffer(room);
    heir.receive(landing);
    heir.perform(send_of(heir.buffer(room).fill(2)));
    heir.received();
    EXPECT_TRUE(landing.holds(2));
  }));
  expect_delivery();
}

using Exec = Pair;

SCENARIO(Exec, EndsTheConnectionAndSparesTheNewProgram) {
  const Buffer range = bob([](Node& self) { return self.enroll(map_fixed_range()); });
  std::vector<std::pair<ibv_qp*, Buffer>> writes;
  for (const std::size_t size : {8UL, range.size}) {
    connect(impatient);
    warm_up(range);
    writes.emplace_back(alice.qp, alice.buffer(size).fill(2));
  }
  std::ignore = bob.start([](Node&) { ok(execl("/proc/self/exe", "decoy", decoy_flag, nullptr)); });
  bob.wait_until_stopped();
  for (const auto& [qp, out] : writes) ok(try_post(qp, write_of(out, range)));
  for (const auto& [qp, out] : writes) expect_completion(qp->send_cq, IBV_WC_RETRY_EXC_ERR);
  bob.resume();
  bob.wait_for_exit();
}

}  // namespace
}  // namespace suite
