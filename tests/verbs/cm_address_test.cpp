// rdma_cm before any connection: binding, resolving, options and event channels.

#include "harness/cm.hpp"

namespace suite {
namespace {

int set_option(rdma_cm_id* id, int name, int value) {
  return rdma_set_option(id, RDMA_OPTION_ID, name, &value, sizeof value);
}

int bind_to(rdma_cm_id* id, const std::string& host, std::uint16_t port) {
  return rdma_bind_addr(id, Endpoint(host, port).native());
}

std::uint16_t port_of(rdma_cm_id* id) { return Endpoint(rdma_get_local_addr(id)).port(); }

/// Unlike a socket, Linux's rdma_cm has another errno when either side is the wildcard.
int wildcard_clash() { return is_iwarp() ? EADDRINUSE : EADDRNOTAVAIL; }

struct CmBind : CmPair {
  rdma_cm_id* id_with(int option, int value) {
    rdma_cm_id* const id = client.make_id();
    ok(set_option(id, option, value));
    return id;
  }
};

SCENARIO(CmBind, ASpecificAddressGivesADeviceAndAPort) {
  for (const std::string& host : {flags.address, flags.address6}) {
    rdma_cm_id* const id = client.make_id();
    ok(bind_to(id, host, 0));
    EXPECT_NE(id->verbs, nullptr);
    EXPECT_EQ(id->port_num, port_number);
    EXPECT_NE(port_of(id), 0);
    EXPECT_EQ(ntohs(rdma_get_src_port(id)), port_of(id));
    EXPECT_EQ(Endpoint(rdma_get_local_addr(id)).host(), host);
    expect_errno(bind_to(id, host, 0), EINVAL);
  }
}

SCENARIO(CmBind, TheWildcardGivesNoDevice) {
  client.listen(Endpoint("0.0.0.0"));
  EXPECT_EQ(client.listener->verbs, nullptr);
}

SCENARIO(CmBind, ListeningWithoutBindingPicksAPort) {
  rdma_cm_id* const id = client.make_id();
  ok(rdma_listen(id, 1));
  EXPECT_NE(port_of(id), 0);
}

SCENARIO(CmBind, AnAddressOfAnotherHostIsNotAvailable) {
  expect_errno(bind_to(client.make_id(), "203.0.113.77", 0), EADDRNOTAVAIL);
}

SCENARIO(CmBind, APortIsTakenUntilItsIdIsDestroyed) {
  const std::uint16_t port = listen().port();
  expect_errno(bind_to(client.make_id(), flags.address, port), EADDRINUSE);
  server([](CmNode& self) { self.ids.destroy(self.listener); });
  ok(bind_to(client.make_id(), flags.address, port));
  expect_errno(bind_to(client.make_id(), flags.address, port), EADDRINUSE);
}

SCENARIO(CmBind, APortIsFreeOnceItsProcessIsKilled) {
  const Endpoint address = listen();
  server.kill();
  client.listen(address);
}

SCENARIO(CmBind, TheWildcardAndASpecificAddressExcludeEachOther) {
  const std::uint16_t wild = listen(Endpoint("0.0.0.0")).port();
  expect_errno(bind_to(client.make_id(), flags.address, wild), wildcard_clash());
  const std::uint16_t specific = listen().port();
  expect_errno(bind_to(client.make_id(), "0.0.0.0", specific), wildcard_clash());
}

SCENARIO(CmBind, PortSpacesAreSeparate) { client.listen(listen(), RDMA_PS_UDP); }

SCENARIO(CmBind, AfonlyDecidesWhetherIpv6TakesIpv4Too) {
  rdma_cm_id* const both = id_with(RDMA_OPTION_ID_AFONLY, 0);
  ok(bind_to(both, "::", 0));
  expect_errno(bind_to(client.make_id(), "0.0.0.0", port_of(both)), wildcard_clash());

  rdma_cm_id* const six = id_with(RDMA_OPTION_ID_AFONLY, 1);
  rdma_cm_id* const four = client.make_id();
  ok(bind_to(six, "::", 0));
  ok(bind_to(four, "0.0.0.0", port_of(six)));
  ok(rdma_listen(six, 1));
  ok(rdma_listen(four, 1));
}

SCENARIO(CmBind, ReuseaddrSharesAPortButNotWithAListener) {
  rdma_cm_id* const first = id_with(RDMA_OPTION_ID_REUSEADDR, 1);
  rdma_cm_id* const second = id_with(RDMA_OPTION_ID_REUSEADDR, 1);
  ok(bind_to(first, flags.address, 0));
  const std::uint16_t port = port_of(first);
  ok(bind_to(second, flags.address, port));
  // TCP cannot tell these two from closed connections, which must block nobody.
  if (!is_iwarp()) expect_errno(bind_to(client.make_id(), flags.address, port), EADDRINUSE);
  client.ids.destroy(second);
  ok(rdma_listen(first, 1));
  expect_errno(bind_to(id_with(RDMA_OPTION_ID_REUSEADDR, 1), flags.address, port), EADDRINUSE);
}

struct CmId : CmNode {
  Endpoint somewhere{flags.address, 7471};

  void start_resolving() {
    id = make_id();
    ok(rdma_resolve_addr(id, nullptr, somewhere.native(), 20'000));
  }
};

SCENARIO(CmId, ResolvingFillsInTheRoute) {
  for (const std::string& host : {flags.address, flags.address6}) {
    resolve(Endpoint(host, 7471));
    EXPECT_EQ(id->context, static_cast<CmNode*>(this));
    EXPECT_NE(id->verbs, nullptr);
    EXPECT_TRUE(Endpoint(rdma_get_peer_addr(id)) == Endpoint(host, 7471));
    EXPECT_EQ(ntohs(rdma_get_dst_port(id)), 7471);
    EXPECT_EQ(Endpoint(rdma_get_local_addr(id)).host(), host);
    EXPECT_NE(port_of(id), 0);
    EXPECT_EQ(id->route.num_paths, is_iwarp() ? 0 : 1);
  }
}

SCENARIO(CmId, UsesADeviceFromTheList) {
  resolve(somewhere);
  int count = 0;
  ibv_context** const devices = rdma_get_devices(&count);
  EXPECT_NE(std::find(devices, devices + count, id->verbs), devices + count);
  rdma_free_devices(devices);
}

SCENARIO(CmId, StepsOutOfOrderAreRefused) {
  rdma_conn_param request = parameters();
  id = make_id();
  ok(bind_to(id, flags.address, 0));
  expect_errno(rdma_resolve_route(id, 1000), EINVAL);
  start_resolving();
  expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  expect_errno(rdma_resolve_route(id, 0), EINVAL);
  make_qp();
  expect_errno(rdma_connect(id, &request), EINVAL);
  expect_errno(rdma_listen(id, 1), EINVAL);
}

SCENARIO(CmId, OptionsAreCheckedForNameAndSize) {
  id = make_id();
  std::uint8_t byte = 14;
  ok(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &byte, 1));
  ok(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &byte, 1));
  byte = 46;
  ok(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &byte, 1));
  expect_explanation({"counts as 14"});
  expect_errno(set_option(id, RDMA_OPTION_ID_TOS, 0), EINVAL);
  expect_errno(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &byte, 1), EINVAL);
  expect_errno(set_option(id, 99, 0), ENOSYS);
}

SCENARIO(CmId, AChannelCanBeReadWithoutBlocking) {
  make_nonblocking(channel->fd);
  resolve(somewhere);
  rdma_cm_event* event = nullptr;
  EXPECT_FALSE(is_readable(channel->fd));
  EXPECT_EQ(rdma_get_cm_event(channel, &event), -1);
  EXPECT_EQ(errno, EAGAIN);
}

SCENARIO(CmId, MigratingTakesPendingEventsAlong) {
  rdma_event_channel* const other = make_channel();
  start_resolving();
  wait_readable(channel->fd);
  ok(rdma_migrate_id(id, other));
  EXPECT_EQ(id->channel, other);
  EXPECT_EQ(expect_cm_event(other, RDMA_CM_EVENT_ADDR_RESOLVED).id, id);
  ok(rdma_resolve_route(id, 20'000));
  expect_cm_event(other, RDMA_CM_EVENT_ROUTE_RESOLVED);
  EXPECT_FALSE(is_readable(channel->fd));
}

SCENARIO(CmId, DestroyingDropsEventsThatWereNotRead) {
  start_resolving();
  wait_readable(channel->fd);
  ids.destroy(id);
  EXPECT_FALSE(is_readable(channel->fd));
}

SCENARIO(CmId, DestroyingWaitsUntilEventsAreAcknowledged) {
  allow_explanations();
  start_resolving();
  rdma_cm_event* event = nullptr;
  ok(rdma_get_cm_event(channel, &event));
  expect_blocked_until([&] { ids.destroy(id); }, [&] { ok(rdma_ack_cm_event(event)); });
}

struct AddrInfo : Owner {
  rdma_addrinfo* look_up(const char* node, rdma_addrinfo hints) {
    rdma_addrinfo* found = nullptr;
    ok(rdma_getaddrinfo(node, "7471", &hints, &found));
    return own(found);
  }
};

SCENARIO(AddrInfo, GivesADestinationOrWhenPassiveASource) {
  for (const std::string& host : {flags.address, flags.address6}) {
    const rdma_addrinfo* const active = look_up(host.c_str(), {.ai_port_space = RDMA_PS_TCP});
    EXPECT_TRUE(Endpoint(active->ai_dst_addr) == Endpoint(host, 7471));
    EXPECT_EQ(active->ai_qp_type, IBV_QPT_RC);
    const rdma_addrinfo* const passive =
        look_up(host.c_str(), {.ai_flags = RAI_PASSIVE, .ai_port_space = RDMA_PS_UDP});
    EXPECT_TRUE(Endpoint(passive->ai_src_addr) == Endpoint(host, 7471));
    EXPECT_EQ(passive->ai_dst_len, 0U);
  }
}

SCENARIO(AddrInfo, ResolvesNamesUnlessToldNotTo) {
  rdma_addrinfo hints{.ai_flags = RAI_FAMILY, .ai_family = AF_INET, .ai_port_space = RDMA_PS_TCP};
  EXPECT_EQ(Endpoint(look_up("localhost", hints)->ai_dst_addr).host(), "127.0.0.1");
  hints.ai_flags |= RAI_NUMERICHOST;
  rdma_addrinfo* found = nullptr;
  expect_refused(rdma_getaddrinfo("localhost", "7471", &hints, &found));
}

}  // namespace
}  // namespace suite
