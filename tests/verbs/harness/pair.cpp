#include "harness/pair.hpp"

#include "harness/dialer.hpp"

namespace suite {

Buffer RemoteNode::buffer(std::size_t size, unsigned access, Where where) {
  return (*this)([=](Node& self) { return self.buffer(size, access, where); });
}

Buffer RemoteNode::fill(const Buffer& buffer, unsigned seed) {
  return (*this)([=](Node&) { return buffer.fill(seed); });
}

bool RemoteNode::holds(const Buffer& buffer, unsigned seed) {
  return (*this)([=](Node&) { return buffer.holds(seed); });
}

bool RemoteNode::is_blank(const Buffer& buffer) {
  return (*this)([=](Node&) { return buffer.is_blank(); });
}

std::uint64_t RemoteNode::word(const Buffer& buffer) {
  return (*this)([=](Node&) { return buffer.word(); });
}

void RemoteNode::deregister(const Buffer& buffer, Where where) {
  (*this)([=](Node& self) { self.destroy(buffer.mr, where); });
}

Address RemoteNode::make_qp(const QpOptions& options) {
  return (*this)([=](Node& self) { return self.make_qp(options); });
}

void RemoteNode::bring_up(const Address& peer, const QpOptions& options, ibv_qp_state last) {
  (*this)([=](Node& self) { self.bring_up(peer, options, last); });
}

ibv_qp_state RemoteNode::state() {
  return (*this)([](Node& self) { return state_of(self.qp); });
}

void RemoteNode::receive(const Buffer& buffer, std::uint64_t id, Where where) {
  (*this)([=](Node& self) { self.receive(buffer, id, where); });
}

ibv_wc RemoteNode::received(ibv_wc_status status, Where where) {
  return (*this)([=](Node& self) { return self.received(status, where); }, where);
}

bool RemoteNode::has_received_nothing() {
  return (*this)([](Node& self) { return is_empty(self.qp->recv_cq); });
}

void RemoteNode::expect_qp_event(ibv_event_type type, Where where) {
  (*this)([=](Node& self) { EXPECT_EQ(self.expect_event(type, where).element.qp, self.qp); },
          where);
}

void connect_nodes(Node& near, RemoteNode& far, const QpOptions& near_options,
                   const QpOptions& far_options) {
  const Address near_address = near.make_qp(near_options);
  const Address far_address = far.make_qp(far_options);
  if (is_iwarp()) {
    near.dialer().dial(far([](Node& self) { return self.dialer().listen(); }), near.qp,
                       near_options);
    far([=](Node& self) {
      self.dialer().answer(self.qp, far_options);
      self.dialer().finish();
    });
    return near.dialer().finish();
  }
  near.bring_up(far_address, near_options);
  far.bring_up(near_address, far_options);
}

void connect_nodes(Node& near, Node& far, const QpOptions& options) {
  const Address near_address = near.make_qp(options);
  const Address far_address = far.make_qp(options);
  if (is_iwarp()) {
    near.dialer().dial(far.dialer().listen(), near.qp, options);
    far.dialer().answer(far.qp, options);
    far.dialer().finish();
    return near.dialer().finish();
  }
  near.bring_up(far_address, options);
  far.bring_up(near_address, options);
}

void Pair::expect_transfer(ibv_wr_opcode opcode, const Buffer& own, const Buffer& bobs) {
  const unsigned seed = ++last_seed_;
  if (opcode == IBV_WR_RDMA_READ) {
    alice.perform(read_of(own, bob.fill(bobs, seed)));
    EXPECT_TRUE(own.holds(seed));
    return;
  }
  if (opcode == IBV_WR_SEND) {
    bob.receive(bobs);
    alice.perform(send_of(own.fill(seed)));
    bob.received();
  } else {
    alice.perform(write_of(own.fill(seed), bobs));
  }
  EXPECT_TRUE(bob.holds(bobs, seed));
}

void Pair::expect_every_transfer() {
  for (const std::size_t size : {std::size_t{8}, room}) {
    for (const ibv_wr_opcode opcode : transfers)
      expect_transfer(opcode, sink.first(size), target.first(size));
  }
}

ibv_wc Pair::expect_delivery(Where where) {
  const Buffer landing = bob.fill(target.first(100), greeting + 1);
  bob.receive(landing, 0, where);
  alice.perform(send_of(source.first(landing.size).fill(greeting)), IBV_WC_SUCCESS, where);
  const ibv_wc completion = bob.received(IBV_WC_SUCCESS, where);
  if (!bob.holds(landing, greeting)) fail("The message arrived with other bytes", where);
  return completion;
}

void Pair::warm_up(const Buffer& remote, Where where) {
  for (int i = 0; i < 20; ++i) {
    alice.perform(write_of(source.first(8).fill(greeting), remote), IBV_WC_SUCCESS, where);
  }
  bob([=](Node&) {
    EXPECT_TRUE(remote.first(8).holds(greeting));
    remote.first(8).clear();
  });
}

}  // namespace suite
