// XRC. Alice has the sending QP; Bob has the domain, with its target QP and SRQs.

#include <fcntl.h>
#include <sys/mman.h>

#include "harness/pair.hpp"

namespace suite {
namespace {

ibv_xrcd* try_domain(Node& node, int file, int flags) {
  ibv_xrcd_init_attr request{
      .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, .fd = file, .oflags = flags};
  return ibv_open_xrcd(node.context, &request);
}

ibv_xrcd* open_domain(Node& node, int file = -1) {
  return node.own(try_domain(node, file, O_CREAT));
}

ibv_qp* open_target(ibv_xrcd* domain, std::uint32_t qpn) {
  ibv_qp_open_attr request{
      .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
      .qp_num = qpn,
      .xrcd = domain,
      .qp_type = IBV_QPT_XRC_RECV};
  return ibv_open_qp(domain->context, &request);
}

struct Mailbox {
  ibv_srq* srq;
  ibv_cq* cq;
  std::uint32_t number;
};

Mailbox make_mailbox(Node& node, ibv_xrcd* domain) {
  ibv_srq_init_attr_ex request{.attr = {.max_wr = 4, .max_sge = 1},
                               .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                            IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                               .srq_type = IBV_SRQT_XRC,
                               .pd = node.pd,
                               .xrcd = domain,
                               .cq = node.make_cq(4)};
  Mailbox mailbox{node.own(ibv_create_srq_ex(node.context, &request)), request.cq, 0};
  ok(ibv_get_srq_num(mailbox.srq, &mailbox.number));
  return mailbox;
}

/// The file that names the domain. Bob inherits it.
struct DomainFile {
  int file = memfd_create("domain", MFD_CLOEXEC);
};

struct XrcOn : Pair {
  ibv_xrcd* domain;
  Address bobs{};

  explicit XrcOn(int file) : domain(bob([file](Node& self) { return open_domain(self, file); })) {
    ibv_qp_init_attr_ex sender{.send_cq = alice.send_cq,
                               .cap = {.max_send_wr = 8, .max_send_sge = 1},
                               .qp_type = IBV_QPT_XRC_SEND,
                               .comp_mask = IBV_QP_INIT_ATTR_PD,
                               .pd = alice.pd};
    alice.qp = alice.own(ibv_create_qp_ex(alice.context, &sender));
    bobs = bob([domain = domain, alices = alice.address()](Node& self) {
      ibv_qp_init_attr_ex receiver{
          .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = domain};
      self.qp = self.own(ibv_create_qp_ex(self.context, &receiver));
      self.bring_up(alices, {.type = IBV_QPT_XRC_RECV});
      return self.address();
    });
    alice.bring_up(bobs, {.type = IBV_QPT_XRC_SEND});
  }

  Mailbox mailbox_in(ibv_xrcd* bobs_domain) {
    return bob([=](Node& self) { return make_mailbox(self, bobs_domain); });
  }

  static Work via(const Mailbox& mailbox, Work work) {
    work.request.qp_type.xrc.remote_srqn = mailbox.number;
    return work;
  }

  void expect_delivery_to(const Mailbox& mailbox, unsigned seed) {
    bob([=, inbox = target](Node&) { ok(try_receive(mailbox.srq, inbox, seed)); });
    alice.perform(via(mailbox, send_of(source.fill(seed))));
    const ibv_wc got = bob([=](Node&) { return expect_completion(mailbox.cq); });
    EXPECT_EQ(std::tuple(got.wr_id, got.byte_len, got.qp_num), std::tuple(seed, room, bobs.qpn));
    EXPECT_TRUE(bob.holds(target, seed));
  }
};

struct Xrc : DomainFile, XrcOn {
  Xrc() : XrcOn(file) {}
};

SCENARIO(Xrc, OneQueuePairReachesSeveralReceiveQueues) {
  EXPECT_NE(alice.device.device_cap_flags & IBV_DEVICE_XRC, 0U);
  const Mailbox first = mailbox_in(domain);
  const Mailbox second = mailbox_in(domain);
  expect_delivery_to(second, 1);
  expect_delivery_to(first, 2);
  expect_delivery_to(second, 3);
}

SCENARIO(Xrc, OneSidedOperationsUseTheReceiveQueuesProtectionDomain) {
  const Mailbox mailbox = mailbox_in(domain);
  for (int i = 0; i < 5; ++i) alice.perform(via(mailbox, write_of(source, target)));
  alice.perform(via(mailbox, read_of(sink, target)));
  EXPECT_TRUE(sink.holds(greeting));
  bob([](Node& self) { self.pd = self.own(ibv_alloc_pd(self.context)); });
  alice.perform(via(mailbox_in(domain), write_of(source, target)), IBV_WC_REM_ACCESS_ERR);
}

SCENARIO(Xrc, AReceiveQueueOfAnotherDomainIsOutOfReach) {
  const Mailbox foreign = mailbox_in(bob([](Node& self) { return open_domain(self); }));
  alice.perform(via(foreign, send_of({})), IBV_WC_REM_INV_REQ_ERR);
  expect_explanation();
}

SCENARIO(Xrc, ATargetLivesWhileAnyHandleToItDoes) {
  bob([domain = domain](Node& self) {
    self.own(open_target(domain, self.qp->qp_num));
    self.destroy(self.qp);
    expect_error(ibv_close_xrcd(domain), EBUSY);
  });
  expect_delivery_to(mailbox_in(domain), 1);
}

SCENARIO(Xrc, ADomainExistsWhileAnyProcessHasItOpen) {
  expect_null(try_domain(alice, file, O_CREAT | O_EXCL), EINVAL);
  alice.own(try_domain(alice, file, 0));
  const int other = memfd_create("other", MFD_CLOEXEC);
  expect_null(try_domain(alice, other, 0), EAGAIN);
  ok(ibv_close_xrcd(try_domain(alice, other, O_CREAT | O_EXCL)));
  expect_null(try_domain(alice, other, 0), EAGAIN);
  expect_null(open_target(open_domain(alice, other), bobs.qpn), flags.peer_uid ? EACCES : EINVAL);
}

/// Carol is a third process, and has an SRQ in the domain of Bob's target.
struct Third : DomainFile {
  RemoteNode carol;
};

struct SharedXrc : Third, XrcOn {
  SharedXrc() : XrcOn(file) {}

  ibv_xrcd* carols = carol([file = file](Node& self) { return open_domain(self, file); });
  Mailbox mailbox = carol([domain = carols](Node& self) { return make_mailbox(self, domain); });
  Buffer far = carol.buffer(5 * mib);

  void post_receive(const Buffer& inbox, unsigned id = 0) {
    carol([=, queue = mailbox.srq](Node&) { ok(try_receive(queue, inbox, id)); });
  }
  ibv_wc arrival(ibv_wc_status status = IBV_WC_SUCCESS) {
    return carol([=, cq = mailbox.cq](Node&) { return expect_completion(cq, status); });
  }
  ibv_qp* carols_handle() {
    return carol([domain = carols, qpn = bobs.qpn](Node& self) {
      return self.qp = self.own(open_target(domain, qpn));
    });
  }
};

SCENARIO(SharedXrc, EveryOperationReachesTheProcessOfTheReceiveQueue) {
  const Buffer near = alice.buffer(far.size);
  unsigned seed = 0;
  for (const std::size_t size : {0UL, 8UL, 70 * kib + 1, far.size}) {
    post_receive(far, ++seed);
    alice.perform(via(mailbox, send_of(near.first(size).fill(seed)).immediate(7)));
    const ibv_wc got = arrival();
    EXPECT_EQ(std::tuple(got.wr_id, got.byte_len, got.qp_num), std::tuple(seed, size, bobs.qpn));
    EXPECT_TRUE(carol.holds(far.first(size), seed));
    alice.perform(via(mailbox, write_of(near.first(size).fill(++seed), far)));
    near.clear();
    alice.perform(via(mailbox, read_of(near.first(size), far)));
    EXPECT_TRUE(near.first(size).holds(seed));
  }
  const std::uint64_t before = near.word();
  for (const std::uint64_t added : {0, 5}) {
    alice.perform(via(mailbox, fetch_add(sink.first(8), far, 5)));
    EXPECT_EQ(sink.word(), before + added);
  }
}

SCENARIO(SharedXrc, RequestsKeepTheirOrderThoughAProcessIsStoppedOrHasNoReceive) {
  const Mailbox bobs_own = mailbox_in(domain);
  bob([=, inbox = target](Node&) { ok(try_receive(bobs_own.srq, inbox, 0)); });
  carol.stop();
  alice.post(via(mailbox, send_of(source)));
  alice.post(via(bobs_own, send_of(source)));
  const auto nothing_yet = [=](Node&) {
    expect_steady([&] {
      ibv_wc wc{};
      return ibv_poll_cq(bobs_own.cq, 1, &wc) == 0;
    });
  };
  bob(nothing_yet);
  carol.resume();
  bob(nothing_yet);
  post_receive(far);
  EXPECT_EQ(arrival().byte_len, room);
  bob([=](Node&) { expect_completion(bobs_own.cq); });
  for (int count = 0; count < 2; ++count) expect_completion(alice.send_cq);
}

SCENARIO(SharedXrc, AReceiveThatIsTooShortFailsInItsOwnProcess) {
  post_receive(far.first(8));
  alice.perform(via(mailbox, send_of(source)), IBV_WC_REM_INV_REQ_ERR);
  arrival(IBV_WC_LOC_LEN_ERR);
  allow_explanations();
}

SCENARIO(SharedXrc, AKeyOfTheTargetsProcessIsRefusedAndEveryHandleHearsOfIt) {
  carols_handle();
  alice.perform(via(mailbox, write_of(source, target)), IBV_WC_REM_ACCESS_ERR);
  carol([](Node& self) {
    self.expect_event(IBV_EVENT_QP_ACCESS_ERR);
    EXPECT_EQ(state_of(self.qp), IBV_QPS_ERR);
  });
  allow_explanations();
}

SCENARIO(SharedXrc, AReceiveQueueWhoseProcessHasGoneIsOutOfReach) {
  alice.perform(via(mailbox, write_of(source, far)));
  carol.kill();
  alice.perform(via(mailbox, write_of(source, far)), IBV_WC_REM_INV_REQ_ERR);
  expect_explanation();
}

SCENARIO(SharedXrc, AnotherProcessKeepsTheTargetAliveAndCanChangeIt) {
  carols_handle();
  bob([domain = domain](Node& self) {
    self.destroy(self.qp);
    self.destroy(domain);
  });
  alice.perform(via(mailbox, write_of(source, far)));
  carol([domain = carols](Node& self) {
    EXPECT_EQ(state_of(self.qp), IBV_QPS_RTS);
    ibv_qp_attr attributes{.qp_state = IBV_QPS_RESET};
    ok(ibv_modify_qp(self.qp, &attributes, IBV_QP_STATE));
    EXPECT_EQ(state_of(self.qp), IBV_QPS_RESET);
    attributes.qp_state = IBV_QPS_RTS;
    expect_error(ibv_modify_qp(self.qp, &attributes, IBV_QP_STATE), EINVAL);
    const std::uint32_t number = self.qp->qp_num;
    self.destroy(self.qp);
    expect_null(open_target(domain, number), EINVAL);
  });
}

SCENARIO(SharedXrc, ATargetEndsWithItsProcess) {
  carols_handle();
  bob.kill();
  carol([](Node& self) {
    self.expect_event(IBV_EVENT_QP_FATAL);
    EXPECT_EQ(state_of(self.qp), IBV_QPS_ERR);
  });
  expect_explanation({"XRC target"});
}

}  // namespace
}  // namespace suite
