// A control verb never overtakes a request: that has landed when the verb returns, or never will.

#include "harness/pair.hpp"

namespace suite {
namespace {

enum class Ending { error, reset, destroy, deregister, close };
constexpr std::array endings{Ending::error, Ending::reset, Ending::destroy, Ending::deregister,
                             Ending::close};

/// Ends the node's queue pair or `region`. A closed node is left without anything to destroy.
void end_by(Ending ending, std::unique_ptr<Node>& node, const Buffer& region) {
  switch (ending) {
    case Ending::error:
      return ok(move_to(node->qp, IBV_QPS_ERR));
    case Ending::reset:
      return ok(move_to(node->qp, IBV_QPS_RESET));
    case Ending::destroy:
      return node->destroy(node->qp);
    case Ending::deregister:
      return node->destroy(region.mr);
    case Ending::close:
      ok(ibv_close_device(node->disown(node->context)));
      for (const void* object : std::initializer_list<const void*>{
               node->qp, region.mr, node->send_cq, node->recv_cq, node->pd}) {
        node->disown(object);
      }
  }
}

bool keeps_completions(Ending ending) {
  return ending == Ending::error || ending == Ending::deregister;
}

void for_each_cut(const std::function<void(Ending, ibv_wr_opcode, std::size_t size)>& play) {
  for (const Ending ending : endings) {
    for (const ibv_wr_opcode opcode : transfers) {
      for (const std::size_t size : {std::size_t{8}, 40 * kib}) {
        SCOPED_TRACE(testing::Message() << "ending " << static_cast<int>(ending) << ", opcode "
                                        << opcode << ", " << size << " bytes");
        play(ending, opcode, size);
      }
    }
  }
}

/// Both ends are in this process, so the peer is never too slow to be waited for.
struct Settled {
  struct Ends {
    std::unique_ptr<Node> requester = std::make_unique<Node>();
    std::unique_ptr<Node> responder = std::make_unique<Node>();
    Buffer local;
    Buffer remote;

    Ends(ibv_wr_opcode opcode, std::size_t size)
        : local(requester->buffer(size)), remote(responder->buffer(size)) {
      connect_nodes(*requester, *responder);
      requester->perform(read_of({}, {}));
      (opcode == IBV_WR_RDMA_READ ? remote : local).fill(1);
      if (opcode == IBV_WR_SEND) responder->receive(remote);
      requester->post(transfer_of(opcode, local, remote));
    }
    bool has_landed() const { return local.holds(1) && remote.holds(1); }
  };

  Node keeps_the_device_open;
};

SCENARIO(Settled, WhenTheRequesterEnds) {
  for_each_cut([](Ending ending, ibv_wr_opcode opcode, std::size_t size) {
    Ends ends(opcode, size);
    end_by(ending, ends.requester, ends.local);
    EXPECT_TRUE(ends.has_landed());
    if (keeps_completions(ending)) ends.requester->sent();
    if (opcode == IBV_WR_SEND) ends.responder->received();
  });
}

SCENARIO(Settled, WhenTheResponderEnds) {
  for_each_cut([](Ending ending, ibv_wr_opcode opcode, std::size_t size) {
    Ends ends(opcode, size);
    end_by(ending, ends.responder, ends.remote);
    ends.requester->sent();
    EXPECT_TRUE(ends.has_landed());
    if (opcode == IBV_WR_SEND && keeps_completions(ending)) ends.responder->received();
  });
}

/// Alice posts to a stopped Bob and ends the request. Then she uses its buffer for something else.
struct Abandoned : Pair {
  /// Returns whether Bob got anything.
  bool abandon(Ending ending, ibv_wr_opcode opcode, std::size_t size) {
    allow_explanations();
    auto node = std::make_unique<Node>();
    const Buffer local = node->buffer(size).fill(1);
    const Buffer remote = bob.buffer(size);
    connect_nodes(*node, bob, {}, {});
    node->perform(read_of({}, {}));
    if (opcode == IBV_WR_SEND) bob.receive(remote);
    bob.stop();
    node->post(transfer_of(opcode, local, remote));
    end_by(ending, node, local);
    local.fill(2);
    bob.resume();
    // A round trip, behind all that the old queue pair has sent.
    alice.perform(read_of({}, {}));
    EXPECT_TRUE(local.holds(2));
    return bob([=](Node& self) {
      self.destroy(self.qp);
      EXPECT_TRUE(remote.first(8).is_blank() || remote.first(8).holds(1));
      EXPECT_FALSE(remote.after(size - 8).holds(2, size - 8));
      return !remote.is_blank();
    });
  }

  Abandoned() { connect(); }
};

// Each of these waits for a peer that, on a network, may only be slow.
SCENARIO(Abandoned, SendNeverCarriesLaterBytes) { abandon(Ending::destroy, IBV_WR_SEND, room); }
SCENARIO(Abandoned, WriteNeverCarriesLaterBytes) {
  abandon(Ending::deregister, IBV_WR_RDMA_WRITE, room);
}
SCENARIO(Abandoned, ReadNeverLands) { abandon(Ending::error, IBV_WR_RDMA_READ, room); }

using AbandonedOnOneHost = Abandoned;

SCENARIO(AbandonedOnOneHost, RequestNeverArrivesOnceItsQueuePairHasEnded) {
  for_each_cut([&](Ending ending, ibv_wr_opcode opcode, std::size_t size) {
    const bool arrived = abandon(ending, opcode, size);
    EXPECT_TRUE(!arrived || ending == Ending::deregister);
  });
}

/// Two queue pairs are reset and connected again, with the same PSNs, after a message that found
/// no receive.
struct Reused : Pair {
  void expect_only_new_messages(const QpOptions& options) {
    allow_explanations();
    const Address alices = alice.make_qp(options);
    const Address bobs = bob.make_qp(options);
    ibv_ah* const ah = alice.make_ah(bobs);
    const std::size_t header = options.type == IBV_QPT_UD ? grh_size : 0;
    const auto message = [&](const Buffer& bytes) { return send_of(bytes).to(ah, bobs.qpn); };
    const auto start_over = [&](bool bob_first) {
      if (!bob_first) ok(move_to(alice.qp, IBV_QPS_RESET));
      bob([](Node& self) { ok(move_to(self.qp, IBV_QPS_RESET)); });
      if (bob_first) ok(move_to(alice.qp, IBV_QPS_RESET));
      alice.bring_up(bobs, options);
    };
    for (unsigned round = 0; round < 12; ++round) {
      const std::size_t size = round % 3 != 0 ? 8 : header == 0 ? 20 * kib : 256;
      const bool stopped = round == 6;
      start_over(false);
      bob.bring_up(alices, options);
      bob([](Node& self) { poll_busily(self); });
      if (stopped) bob.stop();
      alice.post(message(source.first(size)));
      if (stopped) ok(move_to(alice.qp, IBV_QPS_RESET));
      if (stopped) bob.resume();
      start_over(round % 2 == 0);
      bob([=, target = target](Node& self) {
        self.bring_up(alices, options);
        self.receive(target);
      });
      alice.perform(message(sink.first(size).fill(10 + round)));
      bob.received();
      EXPECT_TRUE(bob.holds(target.slice(header, size), 10 + round)) << "in round " << round;
    }
  }

  /// An adapter that trusts the program to poll leaves packets where they are for longest.
  static void poll_busily(const Node& node) {
    for (int poll = 0; poll < 200; ++poll) EXPECT_TRUE(is_empty(node.recv_cq));
  }
};

SCENARIO(Reused, RcQueuePairGetsNoOldMessage) { expect_only_new_messages({}); }
SCENARIO(Reused, UcQueuePairGetsNoOldMessage) { expect_only_new_messages({.type = IBV_QPT_UC}); }
SCENARIO(Reused, UdQueuePairGetsNoOldMessage) { expect_only_new_messages({.type = IBV_QPT_UD}); }

SCENARIO(Reused, QueuePairThatTalksToItselfGetsNoOldMessage) {
  allow_explanations();
  alice.loop_back();
  for (unsigned round = 0; round < 10; ++round) {
    alice.post(send_of(source.first(8).fill(1)));
    ok(move_to(alice.qp, IBV_QPS_RESET));
    alice.bring_up(alice.address());
    alice.receive(sink);
    alice.perform(send_of(source.first(8).fill(2 + round)));
    alice.received();
    EXPECT_TRUE(sink.first(8).holds(2 + round));
  }
}

using BusyNeighbours = Pair;

SCENARIO(BusyNeighbours, DoNotStopTheRetriesOfAnotherQueuePair) {
  const Buffer far = bob.buffer(mib);
  const Work read = read_of(alice.buffer(far.size), far);
  std::vector<ibv_qp*> readers;
  for (int count = 0; count < 4; ++count) {
    connect({.timeout = 20});
    readers.push_back(alice.qp);
  }
  const QpOptions unheard{.send_cq = alice.make_cq(1), .timeout = 8, .retry_cnt = 2};
  alice.make_qp(unheard);
  alice.bring_up(bob.make_qp(), unheard);
  for (std::size_t index = 0; index < 8 * readers.size(); ++index)
    ok(try_post(readers[index / 8], Work(read).id(index / 8)));
  alice.post(send_of(source.first(8)));
  allow_explanations();
  ibv_wc verdict{};
  wait_until(
      [&] {
        const std::uint64_t reader = expect_completion(alice.send_cq).wr_id;
        ok(try_post(readers[reader], Work(read).id(reader)));
        return ibv_poll_cq(unheard.send_cq, 1, &verdict) == 1;
      },
      "the retries to run out");
  EXPECT_EQ(verdict.status, IBV_WC_RETRY_EXC_ERR);
}

}  // namespace
}  // namespace suite
