// Two connection managers on a fake clock. Their messages cross as encoded datagrams.
#pragma once

#include <gtest/gtest.h>

#include <set>

#include "cm/id.hpp"
#include "harness/fake_clock.hpp"
#include "harness/fake_wire.hpp"
#include "harness/node.hpp"

namespace weft::test {

/// Leads to another host, so nothing is claimed or looked up on this one.
class CmWire final : public cm::Network {
 public:
  struct Datagram {
    wire::Mad mad;
    wire::Route route;
  };

  /// The names of all that was sent since the last call, lost or not.
  std::string trace() { return std::exchange(trace_, {}); }
  /// Loses the next message of that name.
  void drop(const std::string& name) { doomed_.insert(name); }

  /// ICMP sends the last message back. Only its sender knows what to make of it.
  void bounce(int error) const {
    for (const cm::BounceHearer& hearer : hearers_)
      hearer({last_.destination, last_.message, {error}});
  }

  std::deque<Datagram> in_flight;
  bool cut = false;
  bool duplicates = false;
  bool neighbour_is_silent = false;
  /// By the address of the host.
  std::map<IpAddress, ibv_mtu> mtus;

  void send(const wire::CmMessage& message, const cm::Path& path) override {
    constexpr std::array names{"REQ",  "MRA",  "REJ",      "REP",     "RTU",
                               "DREQ", "DREP", "SIDR_REQ", "SIDR_REP"};
    const char* const name =
        names.at(static_cast<int>(message.kind) - static_cast<int>(wire::CmKind::request));
    trace_.append(trace_.empty() ? "" : " ").append(name);
    last_ = {path.route.destination, message};
    if (doomed_.erase(name) != 0 || cut) return;
    in_flight.insert(in_flight.end(), duplicates ? 2 : 1, {wire::encode(message), path.route});
  }

 private:
  using PortClaim = fabric::PortClaim;
  using Service = fabric::Service;

  bool has_address(const IpAddress& /*address*/) override { return true; }
  Result<cm::Way> find_way(const SocketAddress& from, const SocketAddress& /*to*/) override {
    return cm::Way{from.ip, [this] { return neighbour_is_silent; }};
  }
  cm::Path path_between(const IpAddress& source, const IpAddress& destination) override {
    return {.route = {.source = source, .destination = destination, .global = 1},
            .mtu = mtus.contains(source) ? mtus[source] : IBV_MTU_4096};
  }
  void report_bounces_to(cm::BounceHearer hearer) override {
    hearers_.push_back(std::move(hearer));
  }
  bool uses_local_link(const wire::Route& /*route*/) override { return false; }
  Result<PortClaim> claim(const Service& /*service*/) override { return PortClaim{}; }
  Result<PortClaim> advertise(const Service& /*service*/) override { return PortClaim{}; }
  std::optional<wire::Slot> find_listener(std::string_view /*space*/,
                                          const SocketAddress& /*address*/) override {
    return std::nullopt;
  }

  cm::Bounce last_{};
  std::vector<cm::BounceHearer> hearers_;
  std::string trace_;
  std::set<std::string> doomed_;
};

using CmEvents = std::vector<rdma_cm_event_type>;

struct CmHost {
  CmHost(Timers& timers, CmWire& network, std::uint8_t number)
      : node(timers, unused_link, number), manager(node.device, timers, network) {}

  /// Reads the events, as a program would. `id` becomes that of the last one.
  CmEvents events() {
    CmEvents types;
    while (const std::optional<cm::Event> event = channel.pop()) {
      if (event->listener != nullptr) event->listener->note_request_seen();
      types.push_back(event->type);
      id = event->id;
      status = event->status;
    }
    return types;
  }
  cm::Connection& connection() const { return id->connection(); }

  FakeWire unused_link;
  Node node;
  cm::Channel channel{std::move(*EventTokens::create()), node.locks.events};
  cm::Manager manager;
  cm::Id* id = nullptr;
  int status = 0;
};

class CmPair : public testing::Test {
 protected:
  static constexpr std::uint16_t port = 7471;
  static constexpr std::uint32_t client_qpn = 0x4001;
  static constexpr std::uint32_t server_qpn = 0x8002;

  void settle() {
    for (; !link.in_flight.empty(); link.in_flight.pop_front()) {
      const CmWire::Datagram datagram = link.in_flight.front();
      CmHost& host = datagram.route.destination == client.node.address ? client : server;
      host.manager.receive(datagram.mad, datagram.route);
    }
  }
  void run_for(Duration span) {
    const Instant end = clock.now() + span;
    do {
      settle();
    } while (clock.tick_until(end));
  }

  // Each step is followed by the delivery of all that it causes.

  void listen(int backlog = 8) {
    cm::Id& listener = server.manager.create(server.channel, space, type);
    ASSERT_TRUE(listener.bind({server.node.address, port}) && listener.listen(backlog));
  }
  void connect() {
    cm::Id& id = client.manager.create(client.channel, space, type);
    ASSERT_TRUE(id.resolve_address(SocketAddress{client.node.address}, {server.node.address, port},
                                   Duration{}));
    ASSERT_TRUE(id.resolve_route());
    client.events();
    step(id.connect({.responder_resources = 2,
                     .initiator_depth = 3,
                     .retry_count = 4,
                     .rnr_retry_count = 5,
                     .qp_num = client_qpn}));
  }
  void accept() {
    ASSERT_EQ(server.events(), CmEvents{RDMA_CM_EVENT_CONNECT_REQUEST});
    step(server.id->accept({.responder_resources = 3,
                            .initiator_depth = 2,
                            .rnr_retry_count = 6,
                            .qp_num = server_qpn}));
  }
  void confirm() {
    ASSERT_EQ(client.events(), CmEvents{RDMA_CM_EVENT_CONNECT_RESPONSE});
    step(client.connection().confirm());
  }
  void disconnect(const CmHost& host) { step(host.connection().disconnect()); }
  void step(const Status& status) {
    EXPECT_TRUE(status);
    settle();
  }

  void establish() {
    listen();
    connect();
    accept();
    confirm();
    ASSERT_EQ(server.events(), CmEvents{RDMA_CM_EVENT_ESTABLISHED});
    link.trace();
  }

  rdma_port_space space = RDMA_PS_TCP;
  ibv_qp_type type = IBV_QPT_RC;
  FakeClock clock;
  CmWire link;
  CmHost client{clock, link, 1};
  CmHost server{clock, link, 2};
};

}  // namespace weft::test
