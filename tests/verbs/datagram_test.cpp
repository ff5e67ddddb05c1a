// Unreliable datagrams, to one queue pair and to a group.

#include <arpa/inet.h>

#include "harness/pair.hpp"

namespace suite {
namespace {

constexpr QpOptions datagram{.type = IBV_QPT_UD};

bool is_ipv4(const ibv_gid& gid) {
  return gid.global.subnet_prefix == 0 && gid.raw[10] == 0xFF && gid.raw[11] == 0xFF;
}

Address open_datagram_qp(Node& node) {
  node.loop_back(datagram);
  return node.address();
}

struct Ud : Pair {
  Address alices = open_datagram_qp(alice);
  Address bobs = bob([](Node& self) { return open_datagram_qp(self); });
  ibv_ah* to_bob = alice.make_ah(bobs);

  Work message(std::size_t size) const { return send_of(source.first(size)).to(to_bob, bobs.qpn); }

  /// The next datagram that Bob gets must be this one, so any sent before it was dropped.
  void expect_next_to_arrive(std::size_t size) {
    alice.perform(message(size));
    EXPECT_EQ(bob.received().byte_len, grh_size + size);
    EXPECT_TRUE(bob.holds(target.slice(grh_size, size), greeting));
  }
};

SCENARIO(Ud, DeliversUpToTheMtuBehindRoomForAHeader) {
  for (const std::size_t size : {0UL, 1UL, 100UL, alice.mtu() - 1, alice.mtu()}) {
    bob.receive(target.first(grh_size + size));
    expect_next_to_arrive(size);
    EXPECT_TRUE(bob.is_blank(target.after(grh_size + size)));
  }
}

SCENARIO(Ud, NamesTheSenderAndCarriesImmediateData) {
  bob.receive(target);
  alice.perform(message(10).immediate(77).flag(IBV_SEND_INLINE));
  const ibv_wc got = bob.received();
  EXPECT_EQ(std::tuple(got.src_qp, got.qp_num), std::tuple(alices.qpn, bobs.qpn));
  EXPECT_NE(got.wc_flags & IBV_WC_WITH_IMM, 0U);
  EXPECT_EQ(ntohl(got.imm_data), 77U);
  EXPECT_EQ((got.wc_flags & IBV_WC_GRH) != 0, alice.is_ethernet());
  EXPECT_TRUE(alice.is_ethernet() || got.slid == alices.lid);
}

SCENARIO(Ud, TheHeaderHoldsBothAddresses) {
  bob.receive(target);
  alice.perform(message(10).to(alice.make_ah(bobs, true), bobs.qpn));
  EXPECT_NE(bob.received().wc_flags & IBV_WC_GRH, 0U);
  const ibv_grh header = bob([start = target.first(grh_size)](Node&) {
    ibv_grh copy{};
    std::memcpy(&copy, start.bytes().data(), sizeof copy);
    return copy;
  });
  if (alice.is_ethernet() && is_ipv4(alices.gid)) {
    // An IPv4 header fills the last 20 bytes, and ends with the two addresses.
    EXPECT_EQ(header.sgid.raw[12], 0x45);
    EXPECT_EQ(std::memcmp(&header.dgid.raw[8], &alices.gid.raw[12], 4), 0);
    EXPECT_EQ(std::memcmp(&header.dgid.raw[12], &bobs.gid.raw[12], 4), 0);
  } else {
    EXPECT_EQ(ntohl(header.version_tclass_flow) >> 28, 6U);
    EXPECT_EQ(std::memcmp(&header.sgid, &alices.gid, sizeof(ibv_gid)), 0);
    EXPECT_EQ(std::memcmp(&header.dgid, &bobs.gid, sizeof(ibv_gid)), 0);
  }
}

SCENARIO(Ud, ACompletionIsEnoughToReply) {
  for (const bool global : {false, true}) {
    bob.receive(target);
    alice.receive(sink.fill(0));
    alice.perform(message(50).to(alice.make_ah(bobs, global), bobs.qpn));
    bob([inbox = target](Node& self) {
      ibv_wc got = self.received();
      auto* const header = reinterpret_cast<ibv_grh*>(inbox.data);
      ibv_ah* const back = self.own(ibv_create_ah_from_wc(self.pd, &got, header, port_number));
      self.perform(send_of(inbox.slice(grh_size, 50)).to(back, got.src_qp));
    });
    EXPECT_EQ(alice.received().src_qp, bobs.qpn);
    EXPECT_TRUE(sink.slice(grh_size, 50).holds(greeting));
  }
}

SCENARIO(Ud, AWrongQkeyOrQueuePairIsDroppedSilently) {
  allow_explanations();
  bob.receive(target);
  alice.perform(message(1).to(to_bob, bobs.qpn, default_qkey + 1));
  alice.perform(message(2).to(to_bob, bobs.qpn ^ 0x40));
  expect_next_to_arrive(3);
}

SCENARIO(Ud, AQkeyWithTheTopBitSetMeansTheSendersOwn) {
  bob.receive(target);
  alice.perform(message(1).to(to_bob, bobs.qpn, 0x8000'0000));
  bob.received();
}

SCENARIO(Ud, WithNoReceivePostedIsDropped) {
  allow_explanations();
  ibv_qp* const unready = bob([](Node& self) { return self.qp; });
  const Address other = bob([](Node& self) { return open_datagram_qp(self); });
  bob.receive(target);
  alice.perform(message(1));
  alice.perform(message(2).to(to_bob, other.qpn));
  EXPECT_EQ(bob.received().qp_num, other.qpn);
  bob([=](Node& self) { self.qp = unready; });
  bob.receive(target);
  expect_next_to_arrive(3);
}

SCENARIO(Ud, LongerThanTheMtuFailsLocally) {
  allow_explanations();
  if (try_post(alice.qp, message(4 * kib + 1)) == 0) alice.sent(IBV_WC_LOC_LEN_ERR);
  expect_explanation();
}

SCENARIO(Ud, AReceiveWithNoRoomForTheHeaderFailsAlone) {
  bob.receive(target.first(100));
  alice.perform(message(100));
  bob.received(IBV_WC_LOC_LEN_ERR);
  expect_explanation();
  bob.receive(target);
  expect_next_to_arrive(16);
}

SCENARIO(Ud, ReachesAQueuePairOfTheSameProcess) {
  alice.receive(sink);
  alice.perform(message(10).to(alice.make_ah(alices), alices.qpn));
  alice.received();
  EXPECT_TRUE(sink.slice(grh_size, 10).holds(greeting));
}

struct Multicast : Ud {
  static constexpr std::uint32_t everyone = 0xFF'FFFF;

  Address group = group_for(alices);

  /// A group of the narrowest scope in the family of the member's GID.
  static Address group_for(const Address& member) {
    Address group{.lid = static_cast<std::uint16_t>(member.lid == 0 ? 0 : 0xC001)};
    const bool four = member.lid == 0 && is_ipv4(member.gid);
    inet_pton(AF_INET6, four ? "::ffff:239.255.77.1" : "ff01::7701", &group.gid);
    return group;
  }

  static auto join(const Address& group) {
    return [=](Node& self) { ok(ibv_attach_mcast(self.qp, &group.gid, group.lid)); };
  }

  static auto leave(const Address& group) {
    return [=](Node& self) { ok(ibv_detach_mcast(self.qp, &group.gid, group.lid)); };
  }

  void shout(std::size_t size) {
    alice.perform(message(size).to(alice.make_ah(group, true), everyone));
  }
};

SCENARIO(Multicast, ReachesEachMemberOnceTheSenderIncluded) {
  join(group)(alice);
  bob(join(group));
  bob(join(group));
  alice.receive(sink);
  bob.receive(target);
  bob.receive(target);
  shout(60);
  for (const ibv_wc& got : {alice.received(), bob.received()}) {
    EXPECT_EQ(std::tuple(got.byte_len, got.src_qp), std::tuple(grh_size + 60, alices.qpn));
    EXPECT_NE(got.wc_flags & IBV_WC_GRH, 0U);
  }
  EXPECT_TRUE(sink.slice(grh_size, 60).holds(greeting));
  EXPECT_TRUE(bob.holds(target.slice(grh_size, 60), greeting));
  expect_next_to_arrive(5);
  leave(group)(alice);
  bob(leave(group));
}

SCENARIO(Multicast, StopsAfterDetaching) {
  bob(join(group));
  bob.receive(target);
  shout(60);
  bob.received();
  bob(leave(group));
  bob.receive(target);
  shout(60);
  expect_next_to_arrive(5);
}

SCENARIO(Multicast, AnAttachedQueuePairIsBusy) {
  join(group)(alice);
  expect_error(ibv_destroy_qp(alice.qp), EBUSY);
  leave(group)(alice);
  expect_refused(ibv_detach_mcast(alice.qp, &group.gid, group.lid));
}

SCENARIO(Multicast, IsOnlyForDatagramQueuePairs) {
  alice.loop_back();
  expect_error(ibv_attach_mcast(alice.qp, &group.gid, group.lid), EINVAL);
}

}  // namespace
}  // namespace suite
