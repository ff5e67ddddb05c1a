// XRC. Alice has the sending QP; Bob has the domain, with its target QP and SRQs.

#include <fcntl.h>
#include <sys/mman.h>

#include "harness/pair.hpp"

namespace suite {
namespace {

ibv_xrcd* open_domain(Node& node, int file = -1) {
  ibv_xrcd_init_attr request{.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
                             .fd = file,
                             .oflags = O_CREAT};
  return node.own(ibv_open_xrcd(node.context, &request));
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

struct Xrc : DomainFile, Pair {
  ibv_xrcd* domain = bob([file = file](Node& self) { return open_domain(self, file); });
  Address bobs{};

  Xrc() {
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

SCENARIO(Xrc, ATargetCannotBeSharedWithAnotherProcess) {
  expect_refused(open_target(open_domain(alice, file), bobs.qpn));
  expect_explanation();
}

}  // namespace
}  // namespace suite
