// The usual cast: Alice is this process and Bob is the peer.
#pragma once

#include "harness/node.hpp"
#include "harness/peer.hpp"
#include "harness/scenario.hpp"

namespace suite {

/// A node in another process. The methods are shorthand for the most common lambdas.
class RemoteNode : public Peer<Node> {
 public:
  Buffer buffer(std::size_t size, unsigned access = full_access, Where where = {});
  Buffer fill(const Buffer& buffer, unsigned seed);
  bool holds(const Buffer& buffer, unsigned seed);
  bool is_blank(const Buffer& buffer);
  std::uint64_t word(const Buffer& buffer);
  void deregister(const Buffer& buffer, Where where = {});

  Address make_qp(const QpOptions& options = {});
  void bring_up(const Address& peer, const QpOptions& options = {},
                ibv_qp_state last = IBV_QPS_RTS);
  ibv_qp_state state();

  void receive(const Buffer& buffer, std::uint64_t id = 0, Where where = {});
  ibv_wc received(ibv_wc_status status = IBV_WC_SUCCESS, Where where = {});
  bool has_received_nothing();
  /// The next asynchronous event must be of this type, and about the current QP.
  void expect_qp_event(ibv_event_type type, Where where = {});
};

/// Gives each side a new QP and connects the two.
void connect_nodes(Node& near, RemoteNode& far, const QpOptions& near_options,
                   const QpOptions& far_options);

/// The same for two nodes of this process.
void connect_nodes(Node& near, Node& far, const QpOptions& options = {});

/// Two nodes, not yet connected.
struct Pair {
  static constexpr std::size_t room = 64 * kib;
  static constexpr unsigned greeting = 1;

  RemoteNode bob;  // first, so that he is forked before Alice opens the device
  Node alice;
  Buffer source = alice.buffer(room).fill(greeting);
  Buffer sink = alice.buffer(room);  ///< Alice's, blank
  Buffer target = bob.buffer(room);  ///< Bob's, blank

  void connect(const QpOptions& both = {}) { connect(both, both); }
  void connect(const QpOptions& alices, const QpOptions& bobs) {
    connect_nodes(alice, bob, alices, bobs);
  }

  /// Sends one message from Alice to Bob and checks it. Returns Bob's completion.
  ibv_wc expect_delivery(Where where = {});

  /// Writes to `remote` often enough, one at a time, for an adapter to take any short cut it has.
  void warm_up(const Buffer& remote, Where where = {});

  /// Has Alice move fresh bytes between two buffers of one size, and checks them.
  void expect_transfer(ibv_wr_opcode opcode, const Buffer& own, const Buffer& bobs);
  /// Each operation, small and large, between `sink` and `target`.
  void expect_every_transfer();

 private:
  unsigned last_seed_ = 1000;
};

struct RcPair : Pair {
  RcPair() { connect(); }
};

/// One node with a buffer, for cases that need no peer.
struct Alone : Node {
  Buffer memory = buffer(64 * kib);

  /// Completes an empty WRITE on a QP made by `loop_back`.
  void post_nothing(std::uint64_t id = 0) const { post(write_of({}, memory).id(id)); }
};

}  // namespace suite
