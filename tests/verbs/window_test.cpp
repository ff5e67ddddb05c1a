// Memory windows. Bob binds them over his region, and Alice uses them.

#include "harness/pair.hpp"

namespace suite {
namespace {

constexpr unsigned read_write = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;

ibv_mw_bind_info over(const Buffer& range, unsigned access = read_write) {
  return {range.mr, range.address(), range.size, access};
}

/// Binds in the way that the window's type needs, and returns the new key.
std::uint32_t bind_window(Node& node, ibv_mw* mw, const ibv_mw_bind_info& info,
                          ibv_wc_status status = IBV_WC_SUCCESS) {
  std::uint32_t key = ibv_inc_rkey(mw->rkey);
  if (mw->type == IBV_MW_TYPE_1) {
    ibv_mw_bind request{.send_flags = IBV_SEND_SIGNALED, .bind_info = info};
    ok(ibv_bind_mw(node.qp, mw, &request));
    key = mw->rkey;
  } else {
    Work work{{.opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED}};
    work.request.bind_mw = {mw, key, info};
    node.post(work);
    mw->rkey = key;
  }
  const ibv_wc done = node.sent(status);
  EXPECT_TRUE(status != IBV_WC_SUCCESS || done.opcode == IBV_WC_BIND_MW);
  return key;
}

struct Window : RcPair {
  Buffer region = bob.buffer(room, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
  Buffer pane = region.slice(kib, kib);
  ibv_mw* mw = nullptr;  ///< Bob's

  void allocate(ibv_mw_type type) {
    mw = bob([=](Node& self) { return self.own(ibv_alloc_mw(self.pd, type)); });
  }

  Buffer rebind(const Buffer& range, unsigned access = read_write,
                ibv_wc_status status = IBV_WC_SUCCESS) {
    return range.with_key(bob(
        [=, mw = mw](Node& self) { return bind_window(self, mw, over(range, access), status); }));
  }

  /// Connects afresh and gives Alice a window on `pane` that she has used.
  Buffer open(ibv_mw_type type) {
    connect();
    allocate(type);
    const Buffer view = rebind(pane);
    warm_up(view);
    return view;
  }

  void expect_closed(const Buffer& view, Where where = {}) {
    alice.perform(write_of(source.first(view.size), view), IBV_WC_REM_ACCESS_ERR, where);
    EXPECT_TRUE(bob.is_blank(region));
    expect_explanation({hex(view.rkey)}, where);
  }
};

SCENARIO(Window, OfEitherTypeOpensItsRangeAndNoMore) {
  for (const ibv_mw_type type : {IBV_MW_TYPE_1, IBV_MW_TYPE_2}) {
    const Buffer view = open(type);
    alice.perform(read_of(sink.first(kib).fill(2), view));
    EXPECT_TRUE(sink.is_blank());
    expect_closed(view.slice(1, kib));
  }
}

SCENARIO(Window, GrantsOnlyItsOwnRights) {
  allocate(IBV_MW_TYPE_1);
  const Buffer view = rebind(pane, IBV_ACCESS_REMOTE_READ);
  alice.perform(read_of(sink.first(8), view));
  expect_closed(view);
}

SCENARIO(Window, ClosesWhenDeallocated) {
  for (const ibv_mw_type type : {IBV_MW_TYPE_1, IBV_MW_TYPE_2}) {
    const Buffer view = open(type);
    bob([mw = mw](Node& self) { self.destroy(mw); });
    expect_closed(view);
  }
}

SCENARIO(Window, KeepsItsRegionBusy) {
  const Buffer view = open(IBV_MW_TYPE_1);
  bob([mr = region.mr](Node&) { expect_error(ibv_dereg_mr(mr), EBUSY); });
  warm_up(view);
}

SCENARIO(Window, OfTypeOneLosesItsOldKeyWhenBoundAgain) {
  const Buffer old_view = open(IBV_MW_TYPE_1);
  warm_up(rebind(pane));
  expect_closed(old_view);
}

SCENARIO(Window, OfTypeOneClosesWhenBoundToNothing) {
  const Buffer view = open(IBV_MW_TYPE_1);
  expect_closed(view.with_key(rebind(pane.first(0)).rkey));
}

SCENARIO(Window, OnlyOfTypeOneServesOtherQueuePairs) {
  const Buffer first = open(IBV_MW_TYPE_1);
  const Buffer second = open(IBV_MW_TYPE_2);
  connect();
  warm_up(first);
  expect_closed(second);
}

SCENARIO(Window, OfTypeTwoClosesOnLocalInvalidateAndCanBeBoundAgain) {
  const Buffer view = open(IBV_MW_TYPE_2);
  bob([=](Node& self) {
    EXPECT_EQ(self.perform(local_invalidate(view.rkey)).opcode, IBV_WC_LOCAL_INV);
  });
  warm_up(rebind(pane));
  expect_closed(view);
}

SCENARIO(Window, OfTypeTwoIsNotInvalidatedThroughAnotherQueuePair) {
  const Buffer view = open(IBV_MW_TYPE_2);
  bob([=](Node& self) {
    self.loop_back();
    self.perform(local_invalidate(view.rkey), IBV_WC_MW_BIND_ERR);
  });
  expect_explanation({"is bound to QP"});
  warm_up(view);
}

SCENARIO(Window, OfTypeTwoClosesOnSendWithInvalidate) {
  const Buffer view = open(IBV_MW_TYPE_2);
  bob.receive(target);
  alice.perform(send_of(source).invalidating(view.rkey));
  const ibv_wc got = bob.received();
  EXPECT_NE(got.wc_flags & IBV_WC_WITH_INV, 0U);
  EXPECT_EQ(got.invalidated_rkey, view.rkey);
  EXPECT_TRUE(bob.holds(target, greeting));
  expect_closed(view);
}

SCENARIO(Window, OfTypeTwoCanBeZeroBased) {
  allocate(IBV_MW_TYPE_2);
  const Buffer view = rebind(pane, read_write | IBV_ACCESS_ZERO_BASED);
  alice.perform(write_of(source.first(100), view.at(8)));
  EXPECT_TRUE(bob.holds(pane.slice(8, 100), greeting));
}

SCENARIO(Window, OfTypeTwoMustBeInvalidatedBeforeItIsBoundAgain) {
  open(IBV_MW_TYPE_2);
  rebind(pane, read_write, IBV_WC_MW_BIND_ERR);
  expect_explanation();
}

SCENARIO(Window, CannotBeBoundBeyondWhatItsRegionAllows) {
  const Buffer unwritable = bob.buffer(room, IBV_ACCESS_MW_BIND);
  for (const Buffer& range : {target, unwritable, region.slice(1, room)}) {
    connect();
    allocate(IBV_MW_TYPE_2);
    rebind(range, read_write, IBV_WC_MW_BIND_ERR);
  }
  expect_explanation();
}

SCENARIO(Window, AnOrdinaryRegionCannotBeInvalidated) {
  alice.post(local_invalidate(sink.rkey));
  EXPECT_NE(next_completion(alice.send_cq).status, IBV_WC_SUCCESS);
  connect();
  bob.receive(target);
  alice.post(send_of({}).invalidating(target.rkey));
  if (is_iwarp()) {
    alice.expect_event(IBV_EVENT_QP_ACCESS_ERR);
    return expect_explanation({"0/1/9"});
  }
  EXPECT_NE(next_completion(alice.send_cq).status, IBV_WC_SUCCESS);
}

using WindowBuilder = Alone;

SCENARIO(WindowBuilder, BindsUsesAndInvalidatesInOneBatch) {
  loop_back({.send_ops =
                 IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_SEND_WITH_INV});
  const ibv_mw_bind_info info = over(buffer(kib, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND));
  ibv_mw* const mw = own(ibv_alloc_mw(pd, IBV_MW_TYPE_2));
  const std::uint32_t first = ibv_inc_rkey(mw->rkey);
  const std::uint32_t second = ibv_inc_rkey(first);
  receive(memory);
  ibv_qp_ex* const batch = ibv_qp_to_qp_ex(qp);
  ibv_wr_start(batch);
  batch->wr_flags = IBV_SEND_SIGNALED;
  ibv_wr_bind_mw(batch, mw, first, &info);
  mw->rkey = first;
  ibv_wr_local_inv(batch, first);
  ibv_wr_bind_mw(batch, mw, second, &info);
  ibv_wr_send_inv(batch, second);
  ibv_wr_set_sge(batch, memory.lkey, memory.address() + 8, 8);
  ok(ibv_wr_complete(batch));
  for (const ibv_wc_opcode opcode :
       {IBV_WC_BIND_MW, IBV_WC_LOCAL_INV, IBV_WC_BIND_MW, IBV_WC_SEND}) {
    EXPECT_EQ(sent().opcode, opcode);
  }
  EXPECT_EQ(received().invalidated_rkey, second);
}

}  // namespace
}  // namespace suite
