// WRITE, READ and atomics. Unless a case says otherwise, Bob sleeps and never enters the library.

#include "harness/pair.hpp"

namespace suite {
namespace {

struct OneSided : RcPair {
  void expect_round_trip(const Buffer& out, const Buffer& remote, const Buffer& back,
                         unsigned seed) {
    SCOPED_TRACE(testing::Message() << out.size << " bytes");
    EXPECT_EQ(alice.perform(write_of(out.fill(seed), remote)).opcode, IBV_WC_RDMA_WRITE);
    EXPECT_TRUE(bob.holds(remote, seed));
    bob.fill(remote, seed + 1);
    const ibv_wc read = alice.perform(read_of(back, remote));
    EXPECT_EQ(std::tuple(read.opcode, read.byte_len), std::tuple(IBV_WC_RDMA_READ, back.size));
    EXPECT_TRUE(back.holds(seed + 1));
  }
};

SCENARIO(OneSided, MovesExactlyTheBytesAskedForAtEverySize) {
  const Buffer out = alice.buffer(9 * mib);
  const Buffer back = alice.buffer(9 * mib);
  const Buffer remote = bob.buffer(9 * mib);
  const std::size_t mtu = alice.mtu();
  const std::vector<std::size_t> sizes{1,   2,       8,       9,        255,         mtu - 1,
                                       mtu, mtu + 1, 3 * mtu, 64 * kib, 1 * mib + 1, 8 * mib};
  for (const std::size_t size : sizes) {
    expect_round_trip(out.slice(1, size), remote.slice(3, size), back.slice(5, size), size);
    EXPECT_TRUE(bob.is_blank(remote.first(3)) && bob.is_blank(remote.slice(3 + size, 64)));
    EXPECT_TRUE(back.first(5).is_blank() && back.slice(5 + size, 64).is_blank());
  }
  EXPECT_TRUE(bob.has_received_nothing());
}

SCENARIO(OneSided, OfZeroLengthNeedsNoKey) {
  alice.perform(write_of({}, {}));
  EXPECT_EQ(alice.perform(read_of({}, {})).byte_len, 0U);
}

SCENARIO(OneSided, RepeatedOneAtATimeAlwaysSeesFreshBytes) {
  for (unsigned round = 0; round < 200; ++round) {
    const std::size_t size = round % 10 == 9 ? 30 * kib : 1 + round;
    expect_round_trip(source.first(size), target.slice(round * 7, size), sink.first(size),
                      2 * round);
  }
  expect_delivery();
}

SCENARIO(OneSided, AlternatesBetweenRegions) {
  std::vector<Buffer> regions(40);
  for (Buffer& region : regions) region = bob.buffer(64);
  for (unsigned round = 0; round < 200; ++round) {
    expect_round_trip(source.first(64), regions[round % regions.size()], sink.first(64), 2 * round);
  }
}

SCENARIO(OneSided, DoesNotOvertakeASendThatWaits) {
  allow_explanations();
  warm_up(target);
  alice.post(send_of({}).id(1));
  alice.post(write_of(source.first(8), target).id(2));
  expect_steady([&] { return is_empty(alice.send_cq) && bob.is_blank(target); });
  bob.receive({});
  EXPECT_EQ(alice.sent().wr_id, 1U);
  EXPECT_EQ(alice.sent().wr_id, 2U);
}

SCENARIO(OneSided, WritesLandInOrderAndAReadSeesThem) {
  for (unsigned round = 0; round < 50; ++round) {
    const Buffer large = source.first(room - 8).fill(round);
    const Buffer small = source.after(room - 8).fill(round + 100);
    alice.post(write_of(large, target).unsignaled());
    alice.post(write_of(small, target).unsignaled());
    alice.perform(read_of(sink.first(large.size), target));
    EXPECT_TRUE(sink.first(8).holds(round + 100));
    EXPECT_TRUE(sink.slice(8, large.size - 8).holds(round, 8));
  }
}

SCENARIO(OneSided, AFencedWriteSendsWhatTheReadFetched) {
  const Buffer copy = bob.buffer(room);
  for (unsigned round = 0; round < 20; ++round) {
    bob.fill(target, round);
    alice.post(read_of(sink, target).unsignaled());
    alice.perform(write_of(sink, copy).flag(IBV_SEND_FENCE));
    EXPECT_TRUE(bob.holds(copy, round));
  }
}

SCENARIO(OneSided, ReadsBeyondTheDepthWaitTheirTurn) {
  bob.fill(target, 4);
  for (const std::uint8_t depth : {1, 16}) {
    connect({.reads = depth});
    sink.clear();
    for (unsigned id = 0; id < 64; ++id) {
      alice.post(read_of(sink.slice(id * kib, kib), target.after(id * kib)).id(id));
    }
    for (unsigned id = 0; id < 64; ++id) EXPECT_EQ(alice.sent().wr_id, id);
    EXPECT_TRUE(sink.holds(4));
  }
}

// Neither side polls while it waits, as in ib_write_lat.
SCENARIO(OneSided, TheLastByteOfAWriteLandsLast) {
  static constexpr unsigned rounds = 40;
  for (const std::size_t size : {9UL, 100UL, 5000UL, 70 * kib + 3, 1 * mib}) {
    const Buffer out = alice.buffer(size);
    const Buffer in = bob.buffer(size);
    sink.set_word(0);
    const auto watcher = bob.start([in, count = target.first(8), flag = sink](Node& self) {
      for (unsigned round = 1; round <= rounds; ++round) {
        wait_until([&] { return !in.after(in.size - 1).is_blank(); }, "the last byte");
        const std::size_t tail = in.size - std::min(in.size, 256UL);
        EXPECT_TRUE(in.after(tail).holds(round, tail) && in.holds(round)) << in.size << " bytes";
        in.clear();
        count.set_word(round);
        self.perform(write_of(count, flag));
      }
    });
    for (unsigned round = 1; round <= rounds; ++round) {
      alice.post(write_of(out.fill(round), in));
      wait_until([&] { return sink.word() == round; }, "Bob's answer");
      alice.sent();
    }
    watcher.get();
  }
}

SCENARIO(OneSided, IsServedWhileTheTargetSpinsAfterPolling) {
  bob.fill(target.after(8), 6);
  for (std::uint64_t round = 1; round <= 20; ++round) {
    const auto spinner = bob.start([round, flag = target](Node& self) {
      for (int i = 0; i < 100; ++i) EXPECT_TRUE(is_empty(self.recv_cq));
      while (flag.word() != round) {
      }
    });
    alice.perform(read_of(sink.first(100).fill(0), target.after(8)));
    EXPECT_TRUE(sink.first(100).holds(6));
    alice.perform(fetch_add(sink, target, 1));
    spinner.get();
  }
}

using Atomic = RcPair;

SCENARIO(Atomic, FetchAddReturnsTheOldValueAndWraps) {
  const ibv_wc first = alice.perform(fetch_add(sink, target, 0x0102'0304'0506'0708));
  EXPECT_EQ(std::tuple(first.opcode, first.byte_len), std::tuple(IBV_WC_FETCH_ADD, 8U));
  alice.perform(fetch_add(sink, target, ~std::uint64_t{0}));
  EXPECT_EQ(sink.word(), 0x0102'0304'0506'0708U);
  EXPECT_EQ(bob.word(target), 0x0102'0304'0506'0707U);
  EXPECT_TRUE(bob.is_blank(target.after(8)));
}

SCENARIO(Atomic, CompareSwapSwapsOnlyOnAMatch) {
  constexpr std::uint64_t value = 0xAABB'CCDD'0000'0001;
  EXPECT_EQ(alice.perform(compare_swap(sink, target, 0, value)).opcode, IBV_WC_COMP_SWAP);
  EXPECT_EQ(sink.word(), 0U);
  alice.perform(compare_swap(sink, target, 1, 2));
  EXPECT_EQ(sink.word(), value);
  EXPECT_EQ(bob.word(target), value);
}

SCENARIO(Atomic, FromTwoProcessesLosesNoUpdate) {
  static constexpr std::uint64_t each = 1000;
  const auto add_many = [counter = target](Node& self) {
    const Buffer result = self.buffer(8);
    for (std::uint64_t i = 0; i < each; ++i) self.perform(fetch_add(result, counter, 1));
  };
  bob([](Node& self) { self.loop_back(); });
  const auto bobs_share = bob.start(add_many);
  add_many(alice);
  bobs_share.get();
  EXPECT_EQ(bob.word(target), 2 * each);
}

struct OneProcess : Alone {
  void expect_every_operation(Node& far) {
    const Buffer remote = far.buffer(1 * mib);
    const Buffer local = buffer(1 * mib);
    for (const std::size_t size : {16UL, 1 * mib}) {
      far.receive(remote);
      perform(send_of(local.first(size).fill(1)));
      EXPECT_EQ(far.received().byte_len, size);
      EXPECT_TRUE(remote.first(size).holds(1));
      perform(write_of(local.first(size).fill(2), remote));
      EXPECT_TRUE(remote.first(size).holds(2));
      perform(read_of(local.first(size), remote.fill(3)));
      EXPECT_TRUE(local.first(size).holds(3));
    }
    remote.set_word(40);
    perform(fetch_add(local, remote, 2));
    EXPECT_EQ(std::tuple(local.word(), remote.word()), std::tuple(40U, 42U));
  }
};

SCENARIO(OneProcess, AQueuePairTalksToItself) {
  loop_back();
  expect_every_operation(*this);
}

SCENARIO(OneProcess, TwoContextsTalkToEachOther) {
  Node other;
  other.make_qp();
  other.bring_up(make_qp());
  bring_up(other.address());
  expect_every_operation(other);
}

}  // namespace
}  // namespace suite
