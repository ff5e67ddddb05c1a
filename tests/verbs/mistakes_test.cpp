// Mistakes in traffic: each gives hardware's result, and a line that names the cause.
// Mistakes with an object alone stand beside that object's other cases.

#include <arpa/inet.h>

#include "harness/pair.hpp"

namespace suite {
namespace {

struct Mistake : Pair {
  /// `work` must fail with `status`, and take the QP and the requests behind it along.
  void expect_failure(Work work, ibv_wc_status status, Where where = {}) {
    alice.receive(sink.first(1), 4);
    const bool completes_first = is_iwarp() && iwarp_event_for(work, status);
    if (completes_first) {
      alice.perform(work, status, where);
    } else {
      alice.post(work.id(1));
    }
    alice.post(write_of(source, target).id(2).unsignaled());
    alice.post(send_of(source).id(3));
    if (!completes_first) {
      EXPECT_EQ(alice.sent(status, where).wr_id, 1U);
    }
    EXPECT_EQ(alice.sent(IBV_WC_WR_FLUSH_ERR, where).wr_id, 2U);
    EXPECT_EQ(alice.sent(IBV_WC_WR_FLUSH_ERR, where).wr_id, 3U);
    EXPECT_EQ(alice.received(IBV_WC_WR_FLUSH_ERR, where).wr_id, 4U);
    EXPECT_EQ(state_of(alice.qp), IBV_QPS_ERR);
    EXPECT_TRUE(bob.is_blank(target));
    EXPECT_TRUE(sink.is_blank());
  }

  static Buffer with_unknown_key(const Buffer& buffer) {
    return buffer.with_key(buffer.rkey ^ 0x4055'0000);
  }

  static Buffer in_another_domain(Node& node) {
    ibv_pd* const other = node.own(ibv_alloc_pd(node.context));
    const Buffer memory = node.map(room);
    return node.adopt(memory, try_register(other, memory.data, memory.size, full_access));
  }
};

struct NoAnswer : Mistake {
  Address alices = alice.make_qp();
  Address bobs = bob.make_qp();

  void expect_retries_to_run_out(ibv_qp_state bobs_state = IBV_QPS_RTS) {
    alice.bring_up(bobs, impatient);
    bob.bring_up(alices, {}, bobs_state);
    expect_failure(write_of(source.first(8), target), IBV_WC_RETRY_EXC_ERR);
    expect_explanation();
  }
};

SCENARIO(NoAnswer, FromAWrongGidOrLid) {
  // Not Bob's GID, though of its family, and it stays on this host.
  const bool ipv6 = alice.is_ethernet() && !IN6_IS_ADDR_V4MAPPED(bobs.gid.raw);
  inet_pton(AF_INET6, ipv6 ? "::1" : "::ffff:127.0.0.99", &bobs.gid);
  if (!alice.is_ethernet()) bobs.lid += 1;
  expect_retries_to_run_out();
  expect_explanation({alice.is_ethernet() ? "GID" : "LID"});
}

SCENARIO(NoAnswer, FromAWrongQueuePairNumber) {
  bobs.qpn ^= 0x40;
  expect_retries_to_run_out();
}

SCENARIO(NoAnswer, FromAQueuePairNumberOfNoProcess) {
  bobs.qpn ^= 0x55'0040;
  expect_retries_to_run_out();
}

SCENARIO(NoAnswer, WhenThePeerExpectsAnEarlierPsn) {
  alices.psn -= 1000;
  expect_retries_to_run_out();
  expect_explanation({"PSN"});
}

SCENARIO(NoAnswer, FromAPeerNotYetInRtr) { expect_retries_to_run_out(IBV_QPS_INIT); }

SCENARIO(NoAnswer, FromAQueuePairThatWasDestroyed) {
  connect(impatient);
  warm_up(target);
  bob([](Node& self) { self.destroy(self.qp); });
  expect_failure(write_of(source.first(8), target), IBV_WC_RETRY_EXC_ERR);
  expect_explanation();
}

struct RemoteAccess : Mistake {
  void expect_denied(const Work& work, Where where = {}) {
    connect();
    expect_failure(work, IBV_WC_REM_ACCESS_ERR, where);
    bob.expect_qp_event(IBV_EVENT_QP_ACCESS_ERR, where);
    EXPECT_EQ(bob.state(), IBV_QPS_ERR);
  }

  void expect_all_denied(const Buffer& remote) {
    expect_denied(write_of(source.first(8), remote));
    expect_denied(read_of(sink.first(8), remote));
    expect_denied(fetch_add(sink, remote, 1));
    expect_explanation({hex(remote.rkey)});
  }
};

SCENARIO(RemoteAccess, WithAnUnknownKeyIsDenied) { expect_all_denied(with_unknown_key(target)); }

SCENARIO(RemoteAccess, ToAnotherDomainIsDenied) {
  expect_all_denied(bob([](Node& self) { return in_another_domain(self); }));
}

SCENARIO(RemoteAccess, BeforeTheRegionIsDenied) {
  expect_all_denied(target.at(target.address() - 8));
}

SCENARIO(RemoteAccess, ThatWrapsTheAddressSpaceIsDenied) {
  expect_denied(write_of(source, target.at(~std::uint64_t{7})));
}

SCENARIO(RemoteAccess, PastTheEndWritesNothingAndSaysByHowMuch) {
  expect_denied(write_of(source, target.after(1237)));
  expect_explanation({hex(target.rkey), "1237"});
  expect_denied(read_of(sink, target.after(1)));
}

SCENARIO(RemoteAccess, NeedsTheRightForEachOperation) {
  const auto without = [&](unsigned right) { return bob.buffer(room, full_access & ~right); };
  const Buffer unwritable = without(IBV_ACCESS_REMOTE_WRITE);
  expect_denied(write_of(source, unwritable));
  EXPECT_TRUE(bob.is_blank(unwritable));
  expect_explanation({hex(unwritable.rkey)});
  expect_denied(read_of(sink, without(IBV_ACCESS_REMOTE_READ)));
  expect_denied(compare_swap(sink, without(IBV_ACCESS_REMOTE_ATOMIC), 0, 1));
}

SCENARIO(RemoteAccess, WithTheLocalKeyWorksBecauseTheKeysAreEqual) {
  connect();
  EXPECT_EQ(target.lkey, target.rkey);
  alice.perform(write_of(source, target.with_key(target.lkey)));
}

struct InvalidRequest : Mistake {
  void expect_invalid(const Work& work, const QpOptions& bobs, Where where = {}) {
    connect({}, bobs);
    expect_failure(work, IBV_WC_REM_INV_REQ_ERR, where);
    EXPECT_EQ(bob.state(), IBV_QPS_ERR);
    expect_explanation();
  }
};

SCENARIO(InvalidRequest, WhenTheQueuePairLacksTheAccessFlag) {
  const auto without = [](unsigned right) { return QpOptions{.access = remote_access & ~right}; };
  expect_invalid(write_of(source, target), without(IBV_ACCESS_REMOTE_WRITE));
  expect_invalid(read_of(sink, target), without(IBV_ACCESS_REMOTE_READ));
  expect_invalid(fetch_add(sink, target, 1), without(IBV_ACCESS_REMOTE_ATOMIC));
}

SCENARIO(InvalidRequest, WhenTheResponderAllowsNoReads) {
  expect_invalid(read_of(sink, target), {.reads = 0});
}

SCENARIO(InvalidRequest, WhenAnAtomicIsMisaligned) {
  expect_invalid(fetch_add(sink, target.after(4), 1), {});
}

using RefusedMessage = Mistake;

SCENARIO(RefusedMessage, WithImmediateDataFailsItsReceive) {
  connect();
  bob.receive({}, 1);
  bob.receive({}, 2);
  expect_failure(write_of(source.first(64), with_unknown_key(target)).immediate(7),
                 IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(bob.received(IBV_WC_LOC_ACCESS_ERR).wr_id, 1U);
  EXPECT_EQ(bob.received(IBV_WC_WR_FLUSH_ERR).wr_id, 2U);
}

SCENARIO(RefusedMessage, WhoseFirstPacketHasNoImmediateDataRaisesAnEvent) {
  connect();
  bob.receive({});
  expect_failure(write_of(source, with_unknown_key(target)).immediate(7), IBV_WC_REM_ACCESS_ERR);
  bob.expect_qp_event(IBV_EVENT_QP_ACCESS_ERR);
  bob.received(IBV_WC_WR_FLUSH_ERR);
}

SCENARIO(RefusedMessage, WithABadInvalidationFailsItsReceive) {
  connect();
  bob.receive({});
  expect_failure(send_of({}).invalidating(target.rkey), IBV_WC_REM_INV_REQ_ERR);
  bob.received(IBV_WC_REM_INV_REQ_ERR);
}

struct LocalAccess : Mistake {
  void expect_denied(const Work& work, Where where = {}) {
    connect();
    expect_failure(work, IBV_WC_LOC_PROT_ERR, where);
    expect_explanation({hex(work.pieces.back().lkey)});
  }
};

SCENARIO(LocalAccess, WithAnUnknownKeyFailsEvenIfUnsignaled) {
  expect_denied(write_of(with_unknown_key(source), target).unsignaled());
  expect_denied(send_of(with_unknown_key(source.first(8))).unsignaled());
}

SCENARIO(LocalAccess, PastTheEndSaysByHowMuch) {
  expect_denied(write_of(source.slice(room - 1, 1 + 217), target));
  expect_explanation({hex(source.lkey), "217"});
}

SCENARIO(LocalAccess, ToAnotherDomainFails) {
  expect_denied(write_of(in_another_domain(alice), target));
}

SCENARIO(LocalAccess, AReadNeedsLocalWrite) {
  const Buffer unwritable = alice.buffer(8, 0);
  connect();
  alice.perform(read_of(unwritable, bob.fill(target, 1)), IBV_WC_LOC_PROT_ERR);
  EXPECT_TRUE(unwritable.is_blank());
  expect_explanation({hex(unwritable.lkey)});
}

SCENARIO(LocalAccess, OfAnAtomicFailsOnlyAfterTheTargetHasChanged) {
  connect();
  alice.perform(fetch_add(with_unknown_key(sink.first(8)), target, 41), IBV_WC_LOC_PROT_ERR);
  EXPECT_EQ(bob.word(target), 41U);
  EXPECT_TRUE(sink.is_blank());
}

SCENARIO(LocalAccess, DoesNotFailTheRequestsBeforeIt) {
  connect();
  alice.post(write_of(source, target));
  alice.post(write_of(with_unknown_key(source), target));
  alice.sent();
  alice.sent(IBV_WC_LOC_PROT_ERR);
  if (is_iwarp()) bob.expect_qp_event(IBV_EVENT_QP_FATAL);
  EXPECT_TRUE(bob.holds(target, greeting));
}

struct BadReceive : Mistake {
  void expect_statuses(const Buffer& landing, std::size_t size, ibv_wc_status bobs,
                       ibv_wc_status alices) {
    connect();
    bob.receive(landing, 1);
    bob.receive(target, 2);
    expect_failure(send_of(source.first(size)), alices);
    EXPECT_EQ(bob.received(bobs).wr_id, 1U);
    EXPECT_EQ(bob.received(IBV_WC_WR_FLUSH_ERR).wr_id, 2U);
    EXPECT_EQ(bob.state(), IBV_QPS_ERR);
  }
};

SCENARIO(BadReceive, WithAnUnknownKeyFailsOnBothSides) {
  const Buffer landing = with_unknown_key(target);
  expect_statuses(landing, 8, IBV_WC_LOC_PROT_ERR, IBV_WC_REM_OP_ERR);
  expect_explanation({hex(landing.lkey)});
}

SCENARIO(BadReceive, WithoutLocalWriteFailsOnBothSides) {
  const Buffer landing = bob.buffer(room, 0);
  expect_statuses(landing, room, IBV_WC_LOC_PROT_ERR, IBV_WC_REM_OP_ERR);
  EXPECT_TRUE(bob.is_blank(landing));
  expect_explanation({hex(landing.lkey)});
}

SCENARIO(BadReceive, ThatIsTooShortFailsOnBothSidesAndIsNotOverrun) {
  const Buffer landing = bob.buffer(room);
  for (const std::size_t size : {123UL, room - 1}) {
    expect_statuses(landing.first(size), size + 1, IBV_WC_LOC_LEN_ERR, IBV_WC_REM_INV_REQ_ERR);
    EXPECT_TRUE(bob.is_blank(landing.after(size)));
  }
  expect_explanation({"123"});
}

SCENARIO(Mistake, NoReceiveEndsInRnrRetryExceeded) {
  for (const std::uint8_t retries : {0, 6}) {
    connect({.rnr_retry = retries});
    expect_failure(send_of(source), IBV_WC_RNR_RETRY_EXC_ERR);
    EXPECT_EQ(bob.state(), IBV_QPS_RTS);
  }
  expect_explanation({"receive"});
}

SCENARIO(Mistake, SignalingNothingFillsTheSendQueue) {
  connect({.depth = 16});
  for (unsigned i = 0; i < alice.caps.max_send_wr; ++i) {
    bob.receive(target);
    alice.post(send_of(source.first(8)).unsignaled());
    bob.received();
  }
  EXPECT_TRUE(is_empty(alice.send_cq));
  expect_error(try_post(alice.qp, send_of({})), ENOMEM);
  expect_explanation({"signal"});
}

SCENARIO(Mistake, SlotsAreFreedOnlyByPolling) {
  connect({.depth = 16}, {});
  for (unsigned i = 0; i < alice.caps.max_recv_wr; ++i) {
    alice.receive(sink);
    bob([](Node& self) { self.perform(send_of({})); });
  }
  expect_error(try_receive(alice.qp, {sink}), ENOMEM);
  alice.received();
  alice.receive(sink);

  for (unsigned i = 0; i < alice.caps.max_send_wr; ++i) alice.post(write_of(source, target));
  wait_until([&] { return bob.holds(target, greeting); }, "the first write");
  expect_error(try_post(alice.qp, write_of(source, target)), ENOMEM);
  alice.sent();
  alice.post(write_of(source, target));
  for (unsigned i = 0; i < alice.caps.max_send_wr; ++i) alice.sent();
}

SCENARIO(Mistake, RepeatedOftenIsNotExplainedEveryTime) {
  for (int i = 0; i < 1000; ++i) expect_error(ibv_dealloc_pd(alice.pd), EBUSY);
  expect_explanation();
  EXPECT_LT(explanation_count(), 100);
}

}  // namespace
}  // namespace suite
