#include "harness/cm.hpp"

#include <arpa/inet.h>

#include <numeric>

namespace suite {
namespace {

constexpr int resolve_ms = 20'000;

template <class Family>
Family view_as(const sockaddr_storage& storage) {
  Family address{};
  std::memcpy(&address, &storage, sizeof address);
  return address;
}

}  // namespace

Endpoint::Endpoint(const std::string& host, std::uint16_t port) {
  sockaddr_in four{.sin_family = AF_INET, .sin_port = htons(port)};
  sockaddr_in6 six{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  if (inet_pton(AF_INET, host.c_str(), &four.sin_addr) == 1) {
    std::memcpy(&storage_, &four, sizeof four);
  } else if (inet_pton(AF_INET6, host.c_str(), &six.sin6_addr) == 1) {
    std::memcpy(&storage_, &six, sizeof six);
  } else {
    fail("Not an IP address: " + host);
  }
}

Endpoint::Endpoint(const sockaddr* address) {
  const bool is_four = address->sa_family == AF_INET;
  std::memcpy(&storage_, address, is_four ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
}

std::string Endpoint::host() const {
  const in_addr four = view_as<sockaddr_in>(storage_).sin_addr;
  const in6_addr six = view_as<sockaddr_in6>(storage_).sin6_addr;
  std::array<char, INET6_ADDRSTRLEN> text{};
  const void* const raw = storage_.ss_family == AF_INET ? static_cast<const void*>(&four) : &six;
  inet_ntop(storage_.ss_family, raw, text.data(), text.size());
  return text.data();
}

// The port is at the same offset in both families.
std::uint16_t Endpoint::port() const { return ntohs(view_as<sockaddr_in>(storage_).sin_port); }

const void* private_bytes(std::size_t size) {
  static std::array<std::uint8_t, 255> pattern;
  std::iota(pattern.begin(), pattern.end(), 1);
  return size == 0 ? nullptr : pattern.data();
}

rdma_conn_param parameters(std::uint8_t private_size) {
  return {.private_data = private_bytes(private_size),
          .private_data_len = private_size,
          .responder_resources = 4,
          .initiator_depth = 4,
          .retry_count = 7,
          .rnr_retry_count = 7};
}

bool CmEvent::carries(std::size_t size) const {
  decltype(data) expected{};
  std::copy_n(static_cast<const std::uint8_t*>(private_bytes(size)), size, expected.begin());
  return data == expected;
}

CmEvent expect_cm_event(rdma_event_channel* channel, rdma_cm_event_type type, Where where) {
  wait_readable(channel->fd, where);
  rdma_cm_event* event = nullptr;
  ok(rdma_get_cm_event(channel, &event), where);
  CmEvent copy{*event, {}};
  // The parameters of both port spaces begin with these two fields.
  if (const rdma_conn_param& given = event->param.conn; given.private_data_len != 0) {
    std::memcpy(copy.data.data(), given.private_data, given.private_data_len);
  }
  ok(rdma_ack_cm_event(event), where);
  if (copy.event != type) {
    fail(std::string("Got ") + rdma_event_str(copy.event) + " with status " +
             std::to_string(copy.status) + ", not " + rdma_event_str(type),
         where);
  }
  if (type == RDMA_CM_EVENT_REJECTED || type == RDMA_CM_EVENT_UNREACHABLE) allow_explanations();
  return copy;
}

rdma_cm_id* CmNode::make_id(rdma_port_space space) {
  rdma_cm_id* made = nullptr;
  ok(rdma_create_id(channel, &made, this, space));
  return ids.own(made);
}

CmEvent CmNode::expect(rdma_cm_event_type type, Where where) const {
  return expect_cm_event(channel, type, where);
}

Node& CmNode::verbs() {
  if (!node_) node_.emplace(id->verbs);
  return *node_;
}

void CmNode::make_qp(QpOptions options) {
  if (id->ps == RDMA_PS_UDP) options.type = IBV_QPT_UD;
  ibv_qp_init_attr request = verbs().qp_request(options);
  ok(rdma_create_qp(id, verbs().pd, &request));
  verbs().qp = id->qp;
}

Endpoint CmNode::listen(Endpoint local, rdma_port_space space, int backlog) {
  listener = make_id(space);
  ok(rdma_bind_addr(listener, local.native()));
  ok(rdma_listen(listener, backlog));
  return Endpoint(rdma_get_local_addr(listener));
}

void CmNode::resolve(Endpoint server, rdma_port_space space) {
  id = make_id(space);
  ok(rdma_resolve_addr(id, nullptr, server.native(), resolve_ms));
  EXPECT_EQ(expect(RDMA_CM_EVENT_ADDR_RESOLVED).id, id);
  ok(rdma_resolve_route(id, resolve_ms));
  EXPECT_EQ(expect(RDMA_CM_EVENT_ROUTE_RESOLVED).id, id);
}

void CmNode::call(const Endpoint& server, rdma_conn_param request) {
  resolve(server);
  make_qp({.depth = 8});
  ok(rdma_connect(id, &request));
}

CmEvent CmNode::take_request(Where where) {
  const CmEvent request = expect(RDMA_CM_EVENT_CONNECT_REQUEST, where);
  EXPECT_EQ(request.listen_id, listener);
  id = ids.own(request.id);
  return request;
}

void CmNode::accept(rdma_conn_param reply) {
  make_qp({.depth = 8});
  ok(rdma_accept(id, &reply));
}

Endpoint CmPair::listen(const Endpoint& local, rdma_port_space space) {
  return server([=](CmNode& self) { return self.listen(local, space); });
}

void CmPair::answer() {
  const auto accepted = server.start([](CmNode& self) {
    self.take_request();
    self.accept();
    EXPECT_EQ(self.expect(RDMA_CM_EVENT_ESTABLISHED).id, self.id);
  });
  EXPECT_EQ(client.expect(RDMA_CM_EVENT_ESTABLISHED).id, client.id);
  accepted.get();
}

void CmPair::connect(const Endpoint& address) {
  client.call(address);
  answer();
}

void CmPair::expect_delivery() {
  const Buffer landing = server([](CmNode& self) {
    const Buffer buffer = self.verbs().buffer(5000);
    self.verbs().receive(buffer);
    return buffer;
  });
  client.verbs().perform(send_of(client.verbs().buffer(landing.size).fill(1)));
  server([=](CmNode& self) {
    EXPECT_EQ(self.verbs().received().byte_len, landing.size);
    EXPECT_TRUE(landing.holds(1));
  });
}

}  // namespace suite
