// The ibv_wr_* builders, extended completion queues, and parent domains.

#include <arpa/inet.h>

#include <array>

#include "harness/pair.hpp"

namespace suite {
namespace {

constexpr std::uint64_t sends = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
constexpr std::uint64_t rc_operations =
    sends | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
    IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
    IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;

struct Builder : Pair {
  ibv_qp_ex* qp = nullptr;

  /// Connects with an extended QP on Alice's side, and starts a batch.
  void start(std::uint64_t operations = rc_operations, ibv_qp_type type = IBV_QPT_RC) {
    if (is_iwarp()) operations &= ~(IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_ATOMIC_WRITE);
    connect({.type = type, .depth = 16, .send_ops = operations}, {.type = type});
    qp = ibv_qp_to_qp_ex(alice.qp);
    ibv_wr_start(qp);
  }

  ibv_qp_ex* next(std::uint64_t id, unsigned send_flags = IBV_SEND_SIGNALED) const {
    qp->wr_id = id;
    qp->wr_flags = send_flags;
    return qp;
  }

  void set(const Buffer& local) const {
    ibv_wr_set_sge(qp, local.lkey, local.address(), local.size);
  }

  void add_write(std::uint64_t id, const Buffer& remote) const {
    ibv_wr_rdma_write(next(id), remote.rkey, remote.address());
    set(source.first(8));
  }

  void expect_sent(std::uint64_t id, ibv_wc_opcode opcode) const {
    const ibv_wc got = alice.sent();
    EXPECT_EQ(std::tuple(got.wr_id, got.opcode), std::tuple(id, opcode));
  }
};

SCENARIO(Builder, PostsEveryOneSidedOperationInOneBatch) {
  start();
  const Buffer counter = target.after(8 * kib);
  ibv_wr_rdma_write(next(0, 0), target.rkey, target.address());
  set(source.first(5000));
  ibv_wr_rdma_read(next(1), target.rkey, target.address());
  set(sink.slice(16, 5000));
  ibv_wr_atomic_fetch_add(next(2), target.rkey, counter.address(), 7);
  set(sink.first(8));
  ibv_wr_atomic_cmp_swp(next(3), target.rkey, counter.address(), 7, 9);
  set(sink.slice(8, 8));
  ok(ibv_wr_complete(qp));
  expect_sent(1, IBV_WC_RDMA_READ);
  expect_sent(2, IBV_WC_FETCH_ADD);
  expect_sent(3, IBV_WC_COMP_SWAP);
  EXPECT_TRUE(sink.slice(16, 5000).holds(greeting));
  EXPECT_EQ(std::tuple(sink.after(8).word(), bob.word(counter)), std::tuple(7U, 9U));
}

SCENARIO(Builder, TakesDataInEveryForm) {
  start();
  for (std::size_t i = 0; i < 3; ++i) bob.receive(target.slice(64 * i, 64));
  const Buffer loose = alice.map(64).fill(greeting);
  const std::array pieces{source.first(20).sge(), source.slice(20, 44).sge()};
  const std::array parts{ibv_data_buf{loose.data, 20}, ibv_data_buf{loose.data + 20, 44}};
  ibv_wr_send(next(0));
  ibv_wr_set_sge_list(qp, pieces.size(), pieces.data());
  ibv_wr_send_imm(next(1), htonl(11));
  ibv_wr_set_inline_data(qp, loose.data, loose.size);
  ibv_wr_rdma_write_imm(next(2), target.rkey, target.address() + 128, htonl(22));
  ibv_wr_set_inline_data_list(qp, parts.size(), parts.data());
  loose.clear();
  ok(ibv_wr_complete(qp));
  for (std::size_t i = 0; i < 3; ++i) {
    EXPECT_EQ(alice.sent().wr_id, i);
    const ibv_wc got = bob.received();
    EXPECT_TRUE(i == 0 || ntohl(got.imm_data) == 11 * i);
    EXPECT_TRUE(bob.holds(target.slice(64 * i, 64), greeting));
  }
}

SCENARIO(Builder, SendsDatagrams) {
  start(sends, IBV_QPT_UD);
  const Address bobs = bob([](Node& self) { return self.address(); });
  bob.receive(target);
  ibv_wr_send(next(0));
  ibv_wr_set_ud_addr(qp, alice.make_ah(bobs), bobs.qpn, default_qkey);
  set(source.first(100));
  ok(ibv_wr_complete(qp));
  alice.sent();
  bob.received();
  EXPECT_TRUE(bob.holds(target.slice(grh_size, 100), greeting));
}

SCENARIO(Builder, AbortPostsNothing) {
  start();
  add_write(1, target.after(100));
  ibv_wr_abort(qp);
  EXPECT_EQ(alice.perform(write_of(source.first(8), target).id(2)).wr_id, 2U);
  EXPECT_TRUE(bob.is_blank(target.after(8)));
}

SCENARIO(Builder, ABatchThatDoesNotFitPostsNothing) {
  start();
  for (unsigned id = 0; id <= alice.caps.max_send_wr; ++id) add_write(id, target.after(100));
  expect_error(ibv_wr_complete(qp), ENOMEM);
  ibv_wr_start(qp);
  add_write(1000, target);
  ok(ibv_wr_complete(qp));
  expect_sent(1000, IBV_WC_RDMA_WRITE);
  EXPECT_TRUE(bob.is_blank(target.after(8)));
}

SCENARIO(Builder, AnAtomicWriteStoresEightAlignedBytes) {
  start(IBV_QP_EX_WITH_ATOMIC_WRITE);
  constexpr std::uint64_t value = 0x0102'0304'0506'0708;
  ibv_wr_atomic_write(next(1), target.rkey, target.address(), &value);
  ibv_wr_atomic_write(next(2), target.rkey, target.address() + 12, &value);
  ok(ibv_wr_complete(qp));
  expect_sent(1, IBV_WC_ATOMIC_WRITE);
  alice.sent(IBV_WC_REM_INV_REQ_ERR);
  EXPECT_EQ(bob.word(target), value);
  EXPECT_TRUE(bob.is_blank(target.after(8)));
}

SCENARIO(Builder, OperationsThatTheQueuePairCannotDoAreRefused) {
  for (const std::uint64_t operations :
       {std::uint64_t{IBV_QP_EX_WITH_TSO}, std::uint64_t{1} << 40}) {
    ibv_qp_init_attr_ex request{.send_cq = alice.send_cq,
                                .recv_cq = alice.recv_cq,
                                .cap = {1, 1, 1, 1, 0},
                                .qp_type = IBV_QPT_RC,
                                .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                                .pd = alice.pd,
                                .send_ops_flags = operations};
    expect_null(ibv_create_qp_ex(alice.context, &request), EOPNOTSUPP);
  }
}

struct ExtendedCq : Alone {
  ibv_cq_ex* cq = nullptr;
  ibv_poll_cq_attr no_options{};

  void receive_with(std::uint64_t fields) {
    ibv_cq_init_attr_ex request{.cqe = 16, .wc_flags = fields};
    cq = own(ibv_create_cq_ex(context, &request));
    loop_back({.recv_cq = ibv_cq_ex_to_cq(cq)});
  }

  void start_poll() {
    wait_until([&] { return ibv_start_poll(cq, &no_options) != ENOENT; }, "a completion");
  }

  std::uint64_t device_clock() const {
    ibv_values_ex values{.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
    ok(ibv_query_rt_values_ex(context, &values));
    return values.raw_clock.tv_sec * std::uint64_t{1'000'000'000} + values.raw_clock.tv_nsec;
  }
};

SCENARIO(ExtendedCq, GivesEachFieldOfEachCompletion) {
  receive_with(IBV_WC_STANDARD_FLAGS);
  EXPECT_EQ(ibv_start_poll(cq, &no_options), ENOENT);
  for (unsigned id = 1; id <= 4; ++id) {  // once the fourth is sent, three have been received
    receive(memory.after(100), id);
    perform(send_of(memory.first(id)).immediate(id));
  }
  start_poll();
  for (unsigned id = 1; id <= 3; ++id) {
    EXPECT_EQ(std::tuple(cq->wr_id, cq->status), std::tuple(id, IBV_WC_SUCCESS));
    EXPECT_EQ(ibv_wc_read_opcode(cq), IBV_WC_RECV);
    EXPECT_EQ(ibv_wc_read_byte_len(cq), id);
    EXPECT_EQ(ibv_wc_read_qp_num(cq), qp->qp_num);
    EXPECT_NE(ibv_wc_read_wc_flags(cq) & IBV_WC_WITH_IMM, 0U);
    EXPECT_EQ(ntohl(ibv_wc_read_imm_data(cq)), id);
    if (id < 3) ok(ibv_next_poll(cq));
  }
  ibv_end_poll(cq);
  start_poll();
  EXPECT_EQ(cq->wr_id, 4U);
  EXPECT_EQ(ibv_next_poll(cq), ENOENT);
  ibv_end_poll(cq);
}

SCENARIO(ExtendedCq, StampsACompletionWithTheTimeItHappened) {
  ibv_device_attr_ex extended{};
  ok(ibv_query_device_ex(context, nullptr, &extended));
  EXPECT_NE(extended.completion_timestamp_mask, 0U);
  EXPECT_NE(extended.hca_core_clock, 0U);
  receive_with(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK);
  receive(memory);
  const std::uint64_t before = device_clock();
  perform(send_of({}));
  start_poll();
  const std::uint64_t stamp = ibv_wc_read_completion_ts(cq);
  EXPECT_NE(ibv_wc_read_completion_wallclock_ns(cq), 0U);
  ibv_end_poll(cq);
  EXPECT_LE(before, stamp);
  EXPECT_LE(stamp, device_clock());
}

SCENARIO(ExtendedCq, WallClockStampsNeverStepBack) {
  receive_with(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK);
  const auto now = [] {
    return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  };
  receive(memory);
  perform(send_of({}));
  start_poll();
  std::vector<std::uint64_t> stamps(1000);
  for (std::uint64_t& stamp : stamps) stamp = ibv_wc_read_completion_wallclock_ns(cq);
  ibv_end_poll(cq);
  EXPECT_TRUE(std::is_sorted(stamps.begin(), stamps.end()));
  EXPECT_NEAR(stamps.back(), now(), 60e9);
}

using ParentDomain = Alone;

SCENARIO(ParentDomain, SharesItsDomainsRegionsAndHoldsItsParts) {
  ibv_td_init_attr no_options{};
  ibv_td* const thread_domain = own(ibv_alloc_td(context, &no_options));
  ibv_parent_domain_init_attr request{.pd = pd, .td = thread_domain};
  pd = own(ibv_alloc_parent_domain(context, &request));
  loop_back();
  const Buffer through_parent = buffer(memory.size);
  perform(write_of(memory.fill(1), through_parent));
  EXPECT_TRUE(through_parent.holds(1));
  expect_error(ibv_dealloc_td(thread_domain), EBUSY);
  expect_error(ibv_dealloc_pd(pd), EBUSY);
}

}  // namespace
}  // namespace suite
