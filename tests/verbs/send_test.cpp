// Two-sided traffic on connected queue pairs, and the rules of posting.

#include <arpa/inet.h>

#include <array>

#include "harness/pair.hpp"

namespace suite {
namespace {

/// The checks that RC and UC share.
struct Connected : Pair {
  void expect_send_of(std::size_t size, const Buffer& from, const Buffer& to) {
    SCOPED_TRACE(testing::Message() << size << " bytes");
    const Buffer out = from.slice(3, size).fill(size);
    const Buffer in = to.slice(5, size);
    bob.receive(to.after(5), size);
    const ibv_wc sent = alice.perform(send_of(out).id(size));
    EXPECT_EQ(std::tuple(sent.opcode, sent.wr_id, sent.qp_num),
              std::tuple(IBV_WC_SEND, size, alice.qp->qp_num));
    const ibv_wc got = bob.received();
    EXPECT_EQ(std::tuple(got.opcode, got.wr_id, got.byte_len), std::tuple(IBV_WC_RECV, size, size));
    EXPECT_EQ(got.wc_flags & IBV_WC_WITH_IMM, 0U);
    EXPECT_TRUE(bob.holds(in, size));
    EXPECT_TRUE(bob.is_blank(to.first(5)) && bob.is_blank(in.slice(size, 64)));
  }

  void expect_sends_around_the_mtu() {
    const std::size_t mtu = alice.mtu();
    const std::vector<std::size_t> sizes{0,   1,       7,   8,       33,      64,         65,
                                         255, mtu - 1, mtu, mtu + 1, 2 * mtu, 3 * mtu + 1};
    for (const std::size_t size : sizes) expect_send_of(size, source, target);
  }

  void expect_immediate(ibv_wc_opcode opcode, std::size_t size, std::uint32_t value) {
    const ibv_wc got = bob.received();
    EXPECT_EQ(std::tuple(got.opcode, got.byte_len), std::tuple(opcode, size));
    EXPECT_NE(got.wc_flags & IBV_WC_WITH_IMM, 0U);
    EXPECT_EQ(ntohl(got.imm_data), value);
  }

  void expect_immediates() {
    for (const std::size_t size : {0, 10, 9000}) {
      const Buffer out = source.first(size);
      const Buffer inbox = bob.buffer(room);
      bob.receive(inbox);
      EXPECT_EQ(alice.perform(write_of(out.fill(1), target).immediate(0x0102'0304)).opcode,
                IBV_WC_RDMA_WRITE);
      expect_immediate(IBV_WC_RECV_RDMA_WITH_IMM, size, 0x0102'0304);
      EXPECT_TRUE(bob.holds(target.first(size), 1));
      EXPECT_TRUE(bob.is_blank(inbox));

      bob.receive(inbox);
      EXPECT_EQ(alice.perform(send_of(out.fill(2)).immediate(0xF0E0'D0C0)).opcode, IBV_WC_SEND);
      expect_immediate(IBV_WC_RECV, size, 0xF0E0'D0C0);
      EXPECT_TRUE(bob.holds(inbox.first(size), 2));
    }
  }
};

struct RcSend : Connected {
  RcSend() { connect(); }
};

SCENARIO(RcSend, DeliversEverySizeAroundTheMtu) { expect_sends_around_the_mtu(); }

SCENARIO(RcSend, DeliversLargeMessages) {
  const Buffer from = alice.buffer(9 * mib);
  const Buffer to = bob.buffer(9 * mib);
  for (std::size_t size = 16 * kib; size <= 8 * mib; size *= 2) {
    expect_send_of(size, from, to);
    expect_send_of(size + 1, from, to);
  }
}

SCENARIO(RcSend, CarriesImmediateData) { expect_immediates(); }

SCENARIO(RcSend, KeepsSmallAndLargeMessagesInOrder) {
  const auto size_of = [](unsigned id) { return id % 3 == 0 ? 100 * kib : id; };
  const auto slot = [=](const Buffer& all, unsigned id) {
    return all.slice(id * 100 * kib, size_of(id));
  };
  const Buffer from = alice.buffer(10 * mib);
  const Buffer to = bob.buffer(10 * mib);
  for (unsigned id = 0; id < 100; ++id) bob.receive(slot(to, id), id);
  for (unsigned id = 0; id < 100; ++id) alice.post(send_of(slot(from, id).fill(id)).id(id));
  for (unsigned id = 0; id < 100; ++id) {
    EXPECT_EQ(alice.sent().wr_id, id);
    EXPECT_EQ(bob.received().wr_id, id);
    EXPECT_TRUE(bob.holds(slot(to, id), id));
  }
}

SCENARIO(RcSend, PlaysPingPong) {
  static constexpr unsigned rounds = 2000;
  bob.receive(target);
  const auto echo = bob.start([ball = target.first(8)](Node& self) {
    for (unsigned round = 0; round < rounds; ++round) {
      self.received();
      self.receive(ball);
      self.perform(send_of(ball).flag(IBV_SEND_INLINE));
    }
  });
  for (unsigned round = 0; round < rounds; ++round) {
    alice.receive(sink);
    source.set_word(round);
    alice.perform(send_of(source.first(8)));
    alice.received();
    EXPECT_EQ(sink.word(), round);
  }
  echo.get();
}

SCENARIO(RcSend, WaitsAsLongAsItTakesForAReceive) {
  allow_explanations();
  alice.post(send_of(source).id(1));
  alice.post(write_of(source.first(8), target).immediate(0).id(2));
  expect_steady([&] { return is_empty(alice.send_cq); }, std::chrono::milliseconds(50));
  for (const unsigned id : {1, 2}) {
    bob.receive(target, id);
    EXPECT_EQ(alice.sent().wr_id, id);
    EXPECT_EQ(bob.received().wr_id, id);
  }
  EXPECT_TRUE(bob.holds(target, greeting));
}

SCENARIO(RcSend, IsRetriedUntilThePeerIsReady) {
  allow_explanations();
  const QpOptions patient{.timeout = 17};
  const Address from = alice.make_qp();
  alice.bring_up(bob.make_qp(), patient);
  bob.bring_up(from, {}, IBV_QPS_INIT);
  bob.receive(target);
  alice.post(send_of(source));
  expect_steady([&] { return is_empty(alice.send_cq); });
  bob([=](Node& self) { ok(self.transition(IBV_QPS_RTR, from).apply(self.qp)); });
  alice.sent();
  bob.received();
  EXPECT_TRUE(bob.holds(target, greeting));
}

struct Uc : Connected {
  Uc() { connect({.type = IBV_QPT_UC}); }
};

SCENARIO(Uc, DeliversEverySizeAroundTheMtu) { expect_sends_around_the_mtu(); }

SCENARIO(Uc, OutlivesAMessageThatIsTooLongForItsReceive) {
  bob.receive(target.first(100));
  alice.perform(send_of(source.first(3 * alice.mtu())));
  bob.received(IBV_WC_LOC_LEN_ERR);
  expect_explanation({"holds 100 bytes"});
  bob.receive(target);
  alice.perform(send_of(source.first(8)));
  EXPECT_EQ(bob.received().byte_len, 8U);
}

SCENARIO(Uc, CarriesImmediateData) { expect_immediates(); }

SCENARIO(Uc, WritesLandBeforeALaterSend) {
  bob.receive({});
  alice.perform(write_of(source, target));
  alice.perform(send_of({}));
  bob.received();
  EXPECT_TRUE(bob.holds(target, greeting));
}

SCENARIO(Uc, DropsAMessageThatFindsNoReceiveAndGoesOn) {
  allow_explanations();
  alice.perform(send_of(source.slice(1, 9000)));
  const Buffer marker = target.after(room - 8);
  alice.perform(write_of(source.first(8), marker));
  wait_until([&] { return bob.holds(marker, greeting); }, "the write behind the dropped send");
  EXPECT_EQ(expect_delivery().byte_len, 100U);
}

SCENARIO(Uc, DropsAWriteWithABadKeyAndGoesOn) {
  allow_explanations();
  const Buffer closed = bob.buffer(room, IBV_ACCESS_LOCAL_WRITE);
  alice.perform(write_of(source.first(8), closed));
  expect_delivery();
  EXPECT_TRUE(bob.is_blank(closed));
}

SCENARIO(Uc, HasNoReadsOrAtomics) {
  for (const Work& work : {read_of(sink, target), fetch_add(sink, target, 1)}) {
    connect({.type = IBV_QPT_UC});
    allow_explanations();
    if (try_post(alice.qp, work) == 0) alice.sent(IBV_WC_LOC_QP_OP_ERR);
  }
}

using Posting = Pair;

/// Cuts `whole` into 30 pieces of unequal size and, from their order in memory, in reverse.
std::vector<Buffer> scatter(const Buffer& whole, std::size_t unit) {
  std::vector<Buffer> pieces;
  for (std::size_t i = 1; i <= 30; ++i)
    pieces.push_back(whole.slice((30 - i) * 31 * unit, i * unit));
  return pieces;
}

bool hold_in_turn(const std::vector<Buffer>& pieces, unsigned seed) {
  std::size_t position = 0;
  return std::all_of(pieces.begin(), pieces.end(), [&](const Buffer& piece) {
    return piece.holds(seed, std::exchange(position, position + piece.size));
  });
}

SCENARIO(Posting, ThirtyPiecesAreGatheredAndScattered) {
  connect({.sges = 30});
  for (const std::size_t unit : {1, 1001}) {
    const std::size_t total = unit * 30 * 31 / 2;
    const Buffer original = bob.fill(bob.buffer(total), 3);
    const Buffer copy = bob.buffer(total);
    const Buffer spread = bob.buffer(2 * total);
    const std::vector<Buffer> pieces = scatter(alice.buffer(2 * total), unit);

    if (is_iwarp()) {
      std::size_t position = 0;
      for (const Buffer& piece : pieces)
        alice.perform(
            read_of(piece, original.after(std::exchange(position, position + piece.size))));
    } else {
      alice.perform(read_of({}, original).using_pieces(pieces));
    }
    EXPECT_TRUE(hold_in_turn(pieces, 3));
    alice.perform(write_of({}, copy).using_pieces(pieces));
    EXPECT_TRUE(bob.holds(copy, 3));

    const auto reversed = [=] {
      std::vector<Buffer> parts = scatter(spread, unit);
      return std::vector<Buffer>(parts.rbegin(), parts.rend());
    };
    bob([=](Node& self) { ok(try_receive(self.qp, reversed())); });
    alice.perform(send_of({}).using_pieces(pieces));
    EXPECT_EQ(bob.received().byte_len, total);
    EXPECT_TRUE(bob([=](Node&) { return hold_in_turn(reversed(), 3); }));
  }
}

SCENARIO(Posting, InlineDataNeedsNoKeyAndIsCopiedAtOnce) {
  allow_explanations();  // the send waits for a receive, so that the copy must be kept
  connect({.inline_size = 512});
  const Buffer loose = alice.map(512).fill(1);
  const std::vector halves{loose.first(200), loose.after(200)};
  alice.post(send_of({}).using_pieces(halves).flag(IBV_SEND_INLINE));
  alice.post(write_of(loose.fill(2), target.after(512)).flag(IBV_SEND_INLINE));
  loose.clear();
  bob.receive(target.first(512));
  alice.sent();
  alice.sent();
  EXPECT_EQ(bob.received().byte_len, 512U);
  EXPECT_TRUE(bob.holds(target.first(512), 1));
  EXPECT_TRUE(bob.holds(target.slice(512, 512), 2));
}

SCENARIO(Posting, MoreThanTheQueuePairWasGrantedIsRefused) {
  connect();
  const Buffer byte = source.first(1);
  const std::vector<Buffer> too_many_to_send(alice.caps.max_send_sge + 1, byte);
  const std::vector<Buffer> too_many_to_receive(alice.caps.max_recv_sge + 1, byte);
  const Buffer too_long = source.first(alice.caps.max_inline_data + 1);
  expect_error(try_post(alice.qp, send_of({}).using_pieces(too_many_to_send)), ENOMEM);
  expect_error(try_receive(alice.qp, too_many_to_receive), EINVAL);
  expect_refused(try_post(alice.qp, send_of(too_long).flag(IBV_SEND_INLINE)));
  expect_delivery();
}

SCENARIO(Posting, AChainStopsAtTheFirstBadRequest) {
  connect();
  std::array chain{write_of(source, target).id(0), write_of(source, target).id(1),
                   write_of(source, target).flag(IBV_SEND_INLINE), write_of(source, target).id(3)};
  for (std::size_t i = 1; i < chain.size(); ++i) chain[i - 1].request.next = chain[i].native();
  ibv_send_wr* bad = nullptr;
  expect_refused(ibv_post_send(alice.qp, chain[0].native(), &bad));
  EXPECT_EQ(bad, &chain[2].request);
  alice.post(write_of(source, target).id(4));
  for (const unsigned id : {0, 1, 4}) EXPECT_EQ(alice.sent().wr_id, id);
}

SCENARIO(Posting, OnlySignaledRequestsComplete) {
  connect({.depth = 16});
  for (unsigned batch = 0; batch < 20; ++batch) {
    for (int i = 0; i < 15; ++i) alice.post(write_of(source.first(100), target).unsignaled());
    EXPECT_EQ(alice.perform(write_of(source, target).id(batch + 1)).wr_id, batch + 1);
  }
  EXPECT_TRUE(is_empty(alice.send_cq));
}

SCENARIO(Posting, SignalAllOverridesTheRequest) {
  connect({.signal_all = true});
  EXPECT_EQ(alice.perform(write_of(source, target).unsignaled().id(5)).wr_id, 5U);
}

using Huge = RcPair;

SCENARIO(Huge, OneGibibyteArrivesInOneMessage) {
  const Buffer from = alice.buffer(1024 * mib).fill(9);
  const Buffer to = bob.buffer(from.size);
  bob.receive(to);
  alice.perform(send_of(from));
  EXPECT_EQ(bob.received().byte_len, from.size);
  EXPECT_TRUE(bob.holds(to, 9));
}

}  // namespace
}  // namespace suite
