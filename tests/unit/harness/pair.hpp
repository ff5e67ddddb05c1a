// Two nodes on a fake wire and a fake clock.
#pragma once

#include <gtest/gtest.h>

#include "harness/fake_clock.hpp"
#include "harness/fake_wire.hpp"
#include "harness/node.hpp"

namespace weft::test {

class Pair : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_TRUE(alice.surroundings_intact());
    EXPECT_TRUE(bob.surroundings_intact());
  }

  /// Replaces any earlier queue pairs.
  void connect(const Terms& terms = {}) { connect(terms, terms); }
  void connect(const Terms& for_alice, const Terms& for_bob) {
    alice.create_queue_pair(for_alice.type);
    bob.create_queue_pair(for_bob.type);
    alice.connect(bob, for_alice);
    bob.connect(alice, for_bob);
    link.in_flight.clear();
    link.trace();
  }

  /// Hands a run to its engine, as part of a batch that lasts until end_batch().
  transport::Drop deliver(const Packet& packet) {
    Node& node = packet.run.dest_qp.slot() == alice.device.slot ? alice : bob;
    return node.engine.receive(packet.run, transport::Payload(packet.payload.data()),
                               packet.route.global != 0 ? &packet.route : nullptr);
  }
  void deliver_next() {
    deliver(link.in_flight.front());
    link.in_flight.pop_front();
  }
  void end_batch() {
    alice.core.agenda.run_all();
    bob.core.agenda.run_all();
  }
  void deliver_as_one_batch() {
    while (!link.in_flight.empty()) deliver_next();
    end_batch();
  }

  /// Delivers run by run until the wire is empty. No time passes.
  void settle() {
    for (end_batch(); !link.in_flight.empty(); end_batch()) deliver_next();
  }
  void run_for(Duration span) {
    const Instant end = clock.now() + span;
    do {
      settle();
    } while (clock.tick_until(end));
  }

  /// A whole message that no engine sent. Its RETH names the start of the receiver's region.
  static Packet forge(const Node& to, wire::Operation operation, std::uint32_t number,
                      std::uint32_t length = 0) {
    return {{.service = to.qp().type() == IBV_QPT_UC ? wire::Service::uc : wire::Service::rc,
             .operation = operation,
             .flags = wire::Run::first | wire::Run::last | wire::Run::ack_request,
             .syndrome = wire::ack_without_credits,
             .dest_qp = to.qp().number(),
             .psn = first_psn + number,
             .length = length,
             .mtu = mtu,
             .reth = {Node::iova, to.key(), length}},
            Bytes(length)};
  }
  void inject(const Packet& packet) {
    link.in_flight.push_back(packet);
    settle();
  }

  /// Whether the two regions begin with the same bytes.
  bool agree_on(std::uint32_t length) {
    return same(alice.memory(0, length), bob.memory(0, length));
  }

  FakeClock clock;
  FakeWire link;
  Node alice{clock, link, 1};
  Node bob{clock, link, 2};
};

}  // namespace weft::test
