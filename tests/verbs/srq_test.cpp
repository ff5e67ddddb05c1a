// Shared receive queues. Alice owns the queue and Bob sends.

#include "harness/pair.hpp"

namespace suite {
namespace {

struct Srq : Pair {
  ibv_srq* srq = alice.make_srq(8);

  Srq() { connect({.srq = srq}, {}); }

  Buffer slot(std::uint64_t id) const { return sink.slice(id * 100, 100); }

  void post_receives(std::uint64_t first, std::uint64_t end) const {
    for (std::uint64_t id = first; id < end; ++id) alice.receive(slot(id), id);
  }

  ibv_wc expect_message_in(std::uint64_t id) {
    bob([id, out = target.first(100)](Node& self) { self.perform(send_of(out.fill(id))); });
    const ibv_wc completion = alice.received();
    EXPECT_EQ(completion.wr_id, id);
    EXPECT_TRUE(slot(id).holds(id));
    return completion;
  }

  ibv_srq_attr attributes() const {
    ibv_srq_attr result{};
    ok(ibv_query_srq(srq, &result));
    return result;
  }

  int modify(ibv_srq_attr wanted, int mask) const { return ibv_modify_srq(srq, &wanted, mask); }
};

SCENARIO(Srq, FeedsSeveralQueuePairsInOrder) {
  post_receives(0, 3);
  for (std::uint64_t id = 0; id < 3; ++id) {
    connect({.srq = srq}, {});
    EXPECT_EQ(expect_message_in(id).qp_num, alice.qp->qp_num);
  }
}

SCENARIO(Srq, IsTheOnlyPlaceToPostReceives) { expect_refused(try_receive(alice.qp, {sink})); }

SCENARIO(Srq, RefusesAReceiveWhenFull) {
  EXPECT_GE(attributes().max_wr, 8U);
  post_receives(0, attributes().max_wr);
  expect_error(try_receive(srq, sink), ENOMEM);
}

SCENARIO(Srq, ThatIsEmptyMakesTheSenderWait) {
  allow_explanations();
  bob([](Node& self) {
    self.post(send_of({}));
    expect_steady([&] { return is_empty(self.send_cq); });
  });
  alice.receive(sink);
  alice.received();
  bob([](Node& self) { self.sent(); });
}

SCENARIO(Srq, RaisesOneEventWhenItFallsBelowTheLimit) {
  post_receives(0, 6);
  ok(modify({.srq_limit = 4}, IBV_SRQ_LIMIT));
  EXPECT_EQ(attributes().srq_limit, 4U);
  expect_message_in(0);
  expect_message_in(1);
  EXPECT_FALSE(is_readable(alice.context->async_fd));
  expect_message_in(2);
  EXPECT_EQ(alice.expect_event(IBV_EVENT_SRQ_LIMIT_REACHED).element.srq, srq);
  EXPECT_EQ(attributes().srq_limit, 0U);
  expect_message_in(3);
  EXPECT_FALSE(is_readable(alice.context->async_fd));
}

SCENARIO(Srq, RefusesALimitAboveItsSize) {
  expect_error(modify({.srq_limit = attributes().max_wr + 1}, IBV_SRQ_LIMIT), EINVAL);
}

SCENARIO(Srq, KeepsItsReceivesWhenAQueuePairFails) {
  post_receives(0, 1);
  ok(move_to(alice.qp, IBV_QPS_ERR));
  EXPECT_EQ(alice.expect_event(IBV_EVENT_QP_LAST_WQE_REACHED).element.qp, alice.qp);
  EXPECT_TRUE(is_empty(alice.recv_cq));
  connect({.srq = srq}, {});
  expect_message_in(0);
}

SCENARIO(Srq, KeepsItsReceivesWhenResized) {
  EXPECT_NE(alice.device.device_cap_flags & IBV_DEVICE_SRQ_RESIZE, 0U);
  post_receives(0, 6);
  for (std::uint64_t id = 0; id < 4; ++id) expect_message_in(id);
  post_receives(6, 12);
  expect_error(modify({.max_wr = 1}, IBV_SRQ_MAX_WR), EINVAL);
  ok(modify({.max_wr = 64}, IBV_SRQ_MAX_WR));
  EXPECT_GE(attributes().max_wr, 64U);
  post_receives(12, 68);
  for (std::uint64_t id = 4; id < 68; ++id) expect_message_in(id);
}

}  // namespace
}  // namespace suite
