// Two devices in one process, on the two interfaces of a lab's host.

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <fstream>

#include "harness/cm.hpp"
#include "harness/pair.hpp"

namespace suite {
namespace {

constexpr QpOptions on_ud{.type = IBV_QPT_UD};
constexpr std::array interface_addresses{"10.77.0.1", "10.77.1.1"};

struct Devices : Owner {
  Node first{own(open_device(0))};
  Node second{own(open_device(1))};
  Buffer firsts = first.buffer(64 * kib).fill(1);
  Buffer seconds = second.buffer(64 * kib);
};

std::uint64_t counter_of(const Node& node, const std::string& name) {
  std::uint64_t value = UINT64_MAX;
  std::ifstream(std::string(node.context->device->ibdev_path) + "/ports/1/counters/" + name) >>
      value;
  return value;
}

SCENARIO(Devices, HaveIdentitiesOfTheirOwn) {
  EXPECT_NE(first.device.node_guid, second.device.node_guid);
  EXPECT_EQ(ibv_get_device_guid(second.context->device), second.device.node_guid);
  EXPECT_STREQ(second.context->device->dev_name, "uverbs1");
  const Address one = first.address();
  const Address other = second.address();
  EXPECT_NE(std::memcmp(&one.gid, &other.gid, sizeof(ibv_gid)), 0);
  EXPECT_EQ(one.lid == other.lid, first.is_ethernet());
}

SCENARIO(Devices, ReachEachOtherAndCountApart) {
  connect_nodes(first, second);
  first.perform(write_of(firsts, seconds));
  EXPECT_TRUE(seconds.holds(1));
  EXPECT_GE(4 * counter_of(first, "port_xmit_data"), firsts.size);
  EXPECT_GE(4 * counter_of(second, "port_rcv_data"), firsts.size);
  EXPECT_EQ(counter_of(first, "port_rcv_data"), 0U);
  EXPECT_EQ(counter_of(second, "port_xmit_data"), 0U);
}

SCENARIO(Devices, RefuseEachOthersQueues) {
  ibv_qp_init_attr request = first.qp_request({.recv_cq = second.recv_cq});
  expect_null(ibv_create_qp(first.pd, &request), EINVAL);
  expect_explanation({"weft1", "cannot be used on weft0"});
}

SCENARIO(Devices, RefuseEachOthersLocalKeys) {
  connect_nodes(first, second);
  first.perform(write_of(seconds.first(8), seconds), IBV_WC_LOC_PROT_ERR);
  expect_explanation({"belongs to the device weft1"});
}

SCENARIO(Devices, RefuseEachOthersRemoteKeys) {
  connect_nodes(first, second);
  first.perform(write_of(firsts.first(8), firsts), IBV_WC_REM_ACCESS_ERR);
  expect_explanation({"belongs to the device weft0"});
}

SCENARIO(Devices, RefuseEachOthersAddressHandles) {
  first.loop_back(on_ud);
  const Address self = first.address();
  first.perform(send_of(firsts.first(8)).to(second.make_ah(self), self.qpn), IBV_WC_LOC_QP_OP_ERR);
}

SCENARIO(Devices, DoNotAnswerAtEachOthersAddresses) {
  const Address near = first.make_qp(impatient);
  Address mistaken = near;
  mistaken.qpn = second.make_qp().qpn;
  second.bring_up(near);
  first.bring_up(mistaken, impatient);
  first.perform(write_of(firsts.first(8), seconds), IBV_WC_RETRY_EXC_ERR);
  EXPECT_TRUE(seconds.is_blank());
}

SCENARIO(Devices, TakeOnlyTheirOwnDatagrams) {
  allow_explanations();
  first.loop_back(on_ud);
  second.loop_back(on_ud);
  second.receive(seconds);
  const Address far = second.address();
  first.perform(send_of(firsts.first(1)).to(first.make_ah(first.address()), far.qpn));
  first.perform(send_of(firsts.first(2)).to(first.make_ah(far), far.qpn));
  const ibv_wc got = second.received();
  EXPECT_EQ(got.byte_len, grh_size + 2);
  EXPECT_EQ(got.slid, first.port.lid);
}

SCENARIO(Devices, HearAGroupOnlyOnTheirOwnNetwork) {
  Address group{.lid = 0xC001, .qpn = 0xFF'FFFF};
  inet_pton(AF_INET6, first.is_ethernet() ? "::ffff:239.1.2.3" : "ff12::1", &group.gid);
  for (auto [node, memory] : {std::pair{&first, firsts}, {&second, seconds}}) {
    node->loop_back(on_ud);
    node->receive(memory.after(kib));
    ok(ibv_attach_mcast(node->qp, &group.gid, group.lid));
    node->defer([qp = node->qp, group] { return ibv_detach_mcast(qp, &group.gid, group.lid); });
  }
  first.perform(send_of(firsts.first(1)).to(first.make_ah(group, true), group.qpn));
  EXPECT_EQ(first.received().byte_len, grh_size + 1);
  second.perform(send_of(seconds.first(2)).to(second.make_ah(group, true), group.qpn));
  // An InfiniBand link is one subnet.
  EXPECT_EQ(second.received().byte_len, grh_size + (first.is_ethernet() ? 2 : 1));
}

SCENARIO(Devices, HaveXrcDomainsOfTheirOwnOnOneFile) {
  ibv_xrcd_init_attr request{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
                             memfd_create("domain", 0), O_CREAT | O_EXCL};
  first.own(ibv_open_xrcd(first.context, &request));
  second.own(ibv_open_xrcd(second.context, &request));
  expect_null(ibv_open_xrcd(second.context, &request), EINVAL);
}

SCENARIO(Devices, AreChosenByRdmaCmAtBothEnds) {
  CmNode server;
  const std::uint16_t port = server.listen(Endpoint("0.0.0.0")).port();
  for (const auto& [host, node] : {std::pair{interface_addresses[1], &second},
                                   {interface_addresses[0], &first},
                                   {"127.0.0.1", &first}}) {
    CmNode client;
    client.call(Endpoint(host, port));
    server.take_request();
    EXPECT_EQ(client.id->verbs->device, node->context->device);
    EXPECT_EQ(server.id->verbs, client.id->verbs);
    EXPECT_EQ(server.id->pd->context, server.id->verbs);
    ok(rdma_reject(server.id, nullptr, 0));
    client.expect(RDMA_CM_EVENT_REJECTED);
  }
}

}  // namespace
}  // namespace suite
