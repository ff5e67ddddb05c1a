// Calls that libibverbs and librdmacm carry out for every provider, and that older headers lack.

#include <arpa/inet.h>
#include <dlfcn.h>

#include <cstring>

#include "harness/cm.hpp"
#include "harness/pair.hpp"

namespace suite {
namespace {

template <class Signature>
Signature* look_up(const char* name) {
  void* const call = dlsym(RTLD_DEFAULT, name);
  if (call == nullptr) fail(std::string(name) + " is not exported");
  return reinterpret_cast<Signature*>(call);
}

struct NewerVerbs : Alone {
  struct Registration {
    std::size_t length;
    int access;
    std::uint64_t mask;
    std::uint64_t iova;
    void* address;
  };
  enum { iova = 1, address = 2, dmabuf = 4, dmabuf_offset = 8, dma_handle = 16 };

  ibv_mr* register_with(std::uint64_t mask) {
    Registration wanted{memory.size, full_access, mask, 0, memory.data};
    return look_up<ibv_mr*(ibv_pd*, Registration*)>("ibv_reg_mr_ex")(pd, &wanted);
  }
};

SCENARIO(NewerVerbs, AnAllocatedBufferIsRegisteredWithinItsBoundsAndDomain) {
  const auto enroll_part =
      look_up<ibv_mr*(ibv_pd*, void*, void*, std::size_t, int)>("ibv_reg_buf_mr");
  void* handle = nullptr;
  Buffer bytes{.size = 8 * kib};
  bytes.data = look_up<std::uint8_t*(ibv_pd*, std::size_t, void**)>("ibv_alloc_buf")(pd, bytes.size,
                                                                                     &handle);
  ASSERT_NE(bytes.data, nullptr);
  EXPECT_EQ(bytes.address() % getpagesize(), 0U);
  expect_null(enroll_part(pd, handle, bytes.data + 1, bytes.size, 0), EINVAL);
  expect_null(enroll_part(pd, handle, bytes.data + 8, SIZE_MAX, 0), EINVAL);
  expect_null(enroll_part(own(ibv_alloc_pd(context)), handle, bytes.data, 1, 0), EINVAL);
  expect_errno(look_up<int(void*)>("ibv_export_buf_dmabuf_fd")(handle), ENODATA);

  bytes = adopt(bytes, enroll_part(pd, handle, bytes.data, bytes.size, full_access));
  loop_back();
  perform(read_of(bytes, memory.fill(1)));
  EXPECT_TRUE(bytes.holds(1));
  destroy(bytes.mr);
  look_up<void(void*)>("ibv_free_buf")(handle);
}

SCENARIO(NewerVerbs, AGroupHasALinkLayerAddressOnRoce) {
  ibv_ah_attr route = route_to(Node::address());
  std::array<std::uint8_t, ETHERNET_LL_SIZE> mac{};
  std::uint16_t vlan = 0;
  const int own = ibv_resolve_eth_l2_from_gid(context, &route, mac.data(), &vlan);
  if (is_iwarp() || port.link_layer != IBV_LINK_LAYER_ETHERNET) return expect_error(-own, EINVAL);
  EXPECT_EQ(std::tuple(own, vlan), std::tuple(0, 0xFFFF));
  EXPECT_NE(mac, decltype(mac){});
  route.grh.sgid_index = 1;
  inet_pton(AF_INET6, "::ffff:239.129.2.3", &route.grh.dgid);
  ok(ibv_resolve_eth_l2_from_gid(context, &route, mac.data(), nullptr));
  EXPECT_EQ(mac, (decltype(mac){0x01, 0x00, 0x5E, 1, 2, 3}));
}

SCENARIO(NewerVerbs, ExtendedRegistrationTakesAnAddressAndAnIova) {
  const Buffer plain = adopt(memory, register_with(address));
  const Buffer from_zero = adopt(memory, register_with(address | iova));
  loop_back();
  memory.first(100).fill(1);
  perform(read_of(plain.slice(kib, 100), from_zero.at(0)));
  EXPECT_TRUE(memory.slice(kib, 100).holds(1));
  expect_null(register_with(iova), EINVAL);
  expect_null(register_with(address | dmabuf), EINVAL);
  expect_null(register_with(iova | dmabuf | dmabuf_offset), EOPNOTSUPP);
  expect_null(register_with(address | dma_handle), EOPNOTSUPP);
}

SCENARIO(NewerVerbs, ThePortSpeedAgreesWithItsLanes) {
  const auto query_speed =
      look_up<int(ibv_context*, std::uint32_t, std::uint64_t*)>("ibv_query_port_speed");
  std::uint64_t speed = 0;
  ok(query_speed(context, port_number, &speed));
  // Four lanes of 25 Gb/s, and the same in units of 100 Mb/s.
  EXPECT_EQ(std::tuple(+port.active_width, +port.active_speed, speed), std::tuple(2, 32, 1000U));
  expect_error(query_speed(context, port_number + 1, &speed), EINVAL);
}

struct NewerCm : CmNode {
  enum { addrinfo_resolved = 16, user = 18 };

  NewerCm() { id = make_id(); }

  /// The next event's type, status and argument.
  std::tuple<int, int, std::uint64_t> take() {
    rdma_cm_event* event = nullptr;
    ok(rdma_get_cm_event(channel, &event));
    EXPECT_EQ(event->id, id);
    std::tuple<int, int, std::uint64_t> seen{0, event->status, 0};
    std::memcpy(&std::get<0>(seen), &event->event, sizeof(int));
    std::memcpy(&std::get<2>(seen), &event->param, sizeof(std::uint64_t));
    ok(rdma_ack_cm_event(event));
    return seen;
  }
};

SCENARIO(NewerCm, AProgramWritesEventsOfItsOwnKindOnly) {
  const auto write = look_up<int(rdma_cm_id*, int, int, std::uint64_t)>("rdma_write_cm_event");
  expect_errno(write(id, RDMA_CM_EVENT_ESTABLISHED, 0, 0), EINVAL);
  ok(write(id, user, -5, UINT64_MAX - 1));
  EXPECT_EQ(take(), std::tuple(+user, -5, UINT64_MAX - 1));
}

SCENARIO(NewerCm, ANameIsResolvedByAnEventAndTakenOnce) {
  const auto resolve = look_up<int(rdma_cm_id*, const char*, const char*, const rdma_addrinfo*)>(
      "rdma_resolve_addrinfo");
  const auto query = look_up<int(rdma_cm_id*, rdma_addrinfo**)>("rdma_query_addrinfo");
  ok(resolve(id, flags.address.c_str(), "7471", nullptr));
  expect_errno(resolve(id, flags.address.c_str(), "7472", nullptr), EBUSY);
  EXPECT_EQ(std::get<0>(take()), addrinfo_resolved);
  rdma_addrinfo* found = nullptr;
  ok(query(id, &found));
  EXPECT_TRUE(Endpoint(found->ai_dst_addr) == Endpoint(flags.address, 7471));
  rdma_freeaddrinfo(found);
  expect_errno(query(id, &found), ENOENT);
}

using CmOptions = CmPair;

std::pair<std::uint32_t, std::uint32_t> options_of_peer(rdma_cm_id* id) {
  ibv_ece ece{};
  ok(rdma_get_remote_ece(id, &ece));
  return {ece.vendor_id, ece.options};
}

SCENARIO(CmOptions, OfAVendorTravelBothWays) {
  constexpr std::uint32_t vendor = 0x12'34'56;
  client.resolve(listen());
  ibv_ece offer{.options = 0xA1B2'C3D4};
  expect_errno(rdma_set_local_ece(client.id, &offer), EINVAL);
  offer.vendor_id = vendor;
  ok(rdma_set_local_ece(client.id, &offer));
  rdma_conn_param request{.qp_num = client.verbs().make_qp().qpn};
  ok(rdma_connect(client.id, &request));
  server([=](CmNode& self) {
    self.take_request();
    EXPECT_EQ(options_of_peer(self.id), std::pair(offer.vendor_id, offer.options));
    ibv_ece answer{.vendor_id = vendor, .options = 5};
    ok(rdma_set_local_ece(self.id, &answer));
    self.accept();
  });
  client.expect(RDMA_CM_EVENT_CONNECT_RESPONSE);
  EXPECT_EQ(options_of_peer(client.id), std::pair(vendor, 5U));
}

}  // namespace
}  // namespace suite
