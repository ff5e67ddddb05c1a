// The queue pair's states, and the attributes that each transition takes.

#include <array>

#include "harness/pair.hpp"

namespace suite {
namespace {

struct Attribute {
  int bit;
  const char* name;
};

constexpr std::array attribute_names{
    Attribute{IBV_QP_ACCESS_FLAGS, "IBV_QP_ACCESS_FLAGS"},
    Attribute{IBV_QP_PKEY_INDEX, "IBV_QP_PKEY_INDEX"},
    Attribute{IBV_QP_PORT, "IBV_QP_PORT"},
    Attribute{IBV_QP_QKEY, "IBV_QP_QKEY"},
    Attribute{IBV_QP_AV, "IBV_QP_AV"},
    Attribute{IBV_QP_PATH_MTU, "IBV_QP_PATH_MTU"},
    Attribute{IBV_QP_TIMEOUT, "IBV_QP_TIMEOUT"},
    Attribute{IBV_QP_RETRY_CNT, "IBV_QP_RETRY_CNT"},
    Attribute{IBV_QP_RNR_RETRY, "IBV_QP_RNR_RETRY"},
    Attribute{IBV_QP_RQ_PSN, "IBV_QP_RQ_PSN"},
    Attribute{IBV_QP_MAX_QP_RD_ATOMIC, "IBV_QP_MAX_QP_RD_ATOMIC"},
    Attribute{IBV_QP_MIN_RNR_TIMER, "IBV_QP_MIN_RNR_TIMER"},
    Attribute{IBV_QP_SQ_PSN, "IBV_QP_SQ_PSN"},
    Attribute{IBV_QP_MAX_DEST_RD_ATOMIC, "IBV_QP_MAX_DEST_RD_ATOMIC"},
    Attribute{IBV_QP_DEST_QPN, "IBV_QP_DEST_QPN"},
};

constexpr std::array types{IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD};
constexpr std::array way_up{IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS};

/// What the specification allows besides the required attributes, among those named above.
int optional_attributes(ibv_qp_type type, ibv_qp_state to) {
  const int rights = type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
  if (to == IBV_QPS_RTR) return rights | IBV_QP_PKEY_INDEX;
  if (to == IBV_QPS_RTS) return rights | (type == IBV_QPT_RC ? IBV_QP_MIN_RNR_TIMER : 0);
  return 0;
}

struct QpState : Alone {
  /// Makes a QP that is one step short of `to`, and returns that step.
  Transition approach(ibv_qp_state to, const QpOptions& options = {}) {
    bring_up(make_qp(options), options, static_cast<ibv_qp_state>(to - 1));
    return transition(to, address(), options);
  }

  void expect_no_change(Transition wrong, Where where = {}) {
    const ibv_qp_state before = state_of(qp);
    expect_error(wrong.apply(qp), EINVAL, where);
    EXPECT_EQ(state_of(qp), before);
  }
};

SCENARIO(QpState, EachTransitionTakesExactlyItsAttributes) {
  for (const ibv_qp_type type : types) {
    for (const ibv_qp_state to : way_up) {
      for (const Attribute& attribute : attribute_names) {
        SCOPED_TRACE(testing::Message() << "type " << type << " to " << to << attribute.name);
        Transition step = approach(to, {.type = type, .depth = 1});
        step.mask ^= attribute.bit;
        if ((optional_attributes(type, to) & attribute.bit) == 0) {
          expect_no_change(step);
          step.mask ^= attribute.bit;
        }
        ok(step.apply(qp));
        EXPECT_EQ(qp->state, to);
      }
    }
  }
}

SCENARIO(QpState, MissingAttributesAreNamed) {
  Transition step = approach(IBV_QPS_RTR);
  step.mask &= ~(IBV_QP_MIN_RNR_TIMER | IBV_QP_RQ_PSN);
  expect_no_change(step);
  expect_explanation({"IBV_QP_MIN_RNR_TIMER", "IBV_QP_RQ_PSN"});
}

SCENARIO(QpState, AnAttributeThatDoesNotBelongIsNamed) {
  Transition step = approach(IBV_QPS_INIT);
  step.mask |= IBV_QP_QKEY;
  expect_no_change(step);
  expect_explanation({"IBV_QP_QKEY"});
}

SCENARIO(QpState, AnAddressNeedsAGidOnEthernetOnly) {
  Transition step = approach(IBV_QPS_RTR);
  step.attributes.ah_attr.is_global = 0;
  if (is_ethernet()) {
    expect_no_change(step);
    expect_explanation({"GID"});
    expect_null(ibv_create_ah(pd, &step.attributes.ah_attr), EINVAL);
  } else {
    ok(step.apply(qp));
  }
}

SCENARIO(QpState, ValuesOutOfRangeAreRefused) {
  Transition step = approach(IBV_QPS_INIT);
  step.attributes.port_num = 2;
  expect_no_change(step);

  step = approach(IBV_QPS_RTR);
  step.attributes.path_mtu = static_cast<ibv_mtu>(IBV_MTU_4096 + 1);
  expect_no_change(step);

  step = approach(IBV_QPS_RTS);
  step.attributes.max_rd_atomic = 255;
  expect_no_change(step);
}

SCENARIO(QpState, RetryCountsAndTimersKeepTheirLowBits) {
  allow_explanations();
  make_qp();
  bring_up(address(), {}, IBV_QPS_RTR);
  Transition step =
      transition(IBV_QPS_RTS, address(), {.timeout = 50, .retry_cnt = 10, .rnr_retry = 14});
  step.attributes.min_rnr_timer = 33;
  step.mask |= IBV_QP_MIN_RNR_TIMER;
  ok(step.apply(qp));
  const ibv_qp_attr got = query(qp);
  EXPECT_EQ(std::tuple(+got.timeout, +got.retry_cnt, +got.rnr_retry, +got.min_rnr_timer),
            std::tuple(18, 2, 6, 1));
  expect_explanation({"retry_cnt is 10", "counts as 2"});
}

SCENARIO(QpState, ARefusedTransitionChangesNoAttribute) {
  Transition step = approach(IBV_QPS_RTS);
  const unsigned timer = query(qp).min_rnr_timer;
  step.attributes.min_rnr_timer = timer + 1;
  step.attributes.max_rd_atomic = 255;
  step.mask |= IBV_QP_MIN_RNR_TIMER;
  expect_no_change(step);
  EXPECT_EQ(query(qp).min_rnr_timer, timer);
}

SCENARIO(QpState, StatesCannotBeSkippedOrTakenBack) {
  make_qp();
  expect_no_change(transition(IBV_QPS_RTR, address()));
  expect_no_change(transition(IBV_QPS_RTS, address()));
  loop_back();
  expect_no_change(transition(IBV_QPS_INIT, address()));
  expect_no_change(transition(IBV_QPS_RTR, address()));
  ok(move_to(qp, IBV_QPS_ERR));
  for (const ibv_qp_state to : way_up) expect_no_change(transition(to, address()));
}

SCENARIO(QpState, ErrorAndResetCanBeReachedFromAnywhere) {
  for (const ibv_qp_type type : types) {
    make_qp({.type = type});
    for (const ibv_qp_state from : way_up) {
      bring_up(address(), {.type = type}, from);
      ok(move_to(qp, IBV_QPS_RESET));
      bring_up(address(), {.type = type}, from);
      ok(move_to(qp, IBV_QPS_ERR));
      EXPECT_EQ(state_of(qp), IBV_QPS_ERR);
      ok(move_to(qp, IBV_QPS_RESET));
    }
  }
}

SCENARIO(QpState, QueryGivesThePsnsThatComeNext) {
  loop_back({});
  const std::size_t mtu = 128U << port.active_mtu;
  const Buffer memory = buffer(8 * mtu);
  for (const std::size_t size : {std::size_t{8}, 2 * mtu + 1, std::size_t{8}}) {
    receive(memory.after(4 * mtu));
    perform(send_of(memory.first(size)));
    received();
  }
  const std::uint32_t next = (first_psn + 5) & 0xFF'FFFF;
  EXPECT_EQ(std::tuple(query(qp).sq_psn, query(qp).rq_psn), std::tuple(next, next));
}

SCENARIO(QpState, QueryReturnsWhatWasSet) {
  loop_back({.signal_all = true, .timeout = 17, .retry_cnt = 5, .rnr_retry = 6, .reads = 4});
  const ibv_qp_attr got = query(qp);
  EXPECT_EQ(got.qp_state, IBV_QPS_RTS);
  EXPECT_EQ(got.path_mtu, port.active_mtu);
  EXPECT_EQ(got.dest_qp_num, qp->qp_num);
  EXPECT_EQ(std::tuple(got.sq_psn, got.rq_psn), std::tuple(first_psn, first_psn));
  EXPECT_EQ(got.qp_access_flags & remote_access, remote_access);
  EXPECT_EQ(std::tuple(+got.timeout, +got.retry_cnt, +got.rnr_retry), std::tuple(17, 5, 6));
  EXPECT_EQ(std::tuple(+got.max_rd_atomic, +got.max_dest_rd_atomic), std::tuple(4, 4));
  EXPECT_EQ(got.cap.max_send_wr, caps.max_send_wr);

  ibv_qp_attr unused{};
  ibv_qp_init_attr request{};
  ok(ibv_query_qp(qp, &unused, IBV_QP_CAP, &request));
  EXPECT_EQ(std::tuple(request.send_cq, request.recv_cq), std::tuple(send_cq, recv_cq));
  EXPECT_EQ(request.qp_type, IBV_QPT_RC);
  EXPECT_NE(request.sq_sig_all, 0);
}

SCENARIO(QpState, SendsAreRefusedBeforeRts) {
  for (const ibv_qp_state next : way_up) {
    approach(next);
    expect_error(try_post(qp, send_of({})), EINVAL);
  }
  expect_explanation();
}

SCENARIO(QpState, ReceivesCanBePostedFromInit) {
  Transition step = approach(IBV_QPS_RTR);
  receive(memory, 7);
  ok(step.apply(qp));
  ok(transition(IBV_QPS_RTS, address()).apply(qp));
  perform(send_of({}));
  EXPECT_EQ(received().wr_id, 7U);
}

SCENARIO(QpState, PostingInErrorFlushes) {
  loop_back();
  ok(move_to(qp, IBV_QPS_ERR));
  receive(memory, 1);
  EXPECT_EQ(received(IBV_WC_WR_FLUSH_ERR).wr_id, 1U);
  const ibv_wc flushed = perform(send_of({}).id(2).unsignaled(), IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(flushed.wr_id, 2U);
  EXPECT_EQ(flushed.qp_num, qp->qp_num);
}

using QpLife = RcPair;

SCENARIO(QpLife, ErrorFlushesBothQueuesInOrder) {
  allow_explanations();  // the sends wait because Bob has no receive
  for (unsigned id = 0; id < 10; ++id) {
    alice.receive(sink, id);
    alice.post(id % 2 == 0 ? send_of(source).id(id) : send_of(source).id(id).unsignaled());
  }
  ok(move_to(alice.qp, IBV_QPS_ERR));
  for (unsigned id = 0; id < 10; ++id) {
    EXPECT_EQ(alice.received(IBV_WC_WR_FLUSH_ERR).wr_id, id);
    EXPECT_EQ(alice.sent(IBV_WC_WR_FLUSH_ERR).wr_id, id);
  }
}

SCENARIO(QpLife, ResetDiscardsReceivesAndAllowsANewConnection) {
  expect_delivery();
  bob.receive(target, 99);
  ok(move_to(alice.qp, IBV_QPS_RESET));
  alice.bring_up(bob([](Node& self) {
    ok(move_to(self.qp, IBV_QPS_RESET));
    return self.address();
  }));
  bob.bring_up(alice.address());
  EXPECT_EQ(expect_delivery().wr_id, 0U);
}

SCENARIO(QpLife, TheFirstMessageInRtrRaisesAnEvent) {
  const Address from = alice.make_qp();
  alice.bring_up(bob.make_qp());
  bob.bring_up(from, {}, IBV_QPS_RTR);
  expect_delivery();
  bob.expect_qp_event(IBV_EVENT_COMM_EST);
}

SCENARIO(QpLife, DrainingFinishesOldSendsAndHoldsNewOnes) {
  expect_delivery();
  Transition drain{{.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1},
                   IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY};
  ok(drain.apply(alice.qp));
  EXPECT_EQ(alice.expect_event(IBV_EVENT_SQ_DRAINED).element.qp, alice.qp);
  EXPECT_EQ(state_of(alice.qp), IBV_QPS_SQD);
  EXPECT_EQ(query(alice.qp).sq_draining, 0);

  bob.fill(target, 5);
  alice.post(write_of(source, target));
  alice.receive(sink);
  bob([](Node& self) { self.perform(send_of({})); });
  alice.received();
  expect_steady([&] { return is_empty(alice.send_cq); });
  EXPECT_TRUE(bob.holds(target, 5));

  ok(move_to(alice.qp, IBV_QPS_RTS));
  alice.sent();
  EXPECT_TRUE(bob.holds(target, greeting));
}

}  // namespace
}  // namespace suite
