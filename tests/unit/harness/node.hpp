// One device with its engine, one queue pair and one region.
#pragma once

#include "harness/bytes.hpp"
#include "transport/ib/dispatcher.hpp"
#include "verbs/region.hpp"

namespace weft::test {

using Statuses = std::vector<ibv_wc_status>;
inline Statuses successes(std::size_t count) { return Statuses(count, IBV_WC_SUCCESS); }

inline constexpr std::uint32_t mtu = 256;
inline constexpr std::uint32_t qkey = 0x1234;
inline constexpr std::uint32_t immediate = 0xA1B2'C3D4;

struct Terms {
  ibv_qp_type type = IBV_QPT_RC;
  ibv_mtu path_mtu = IBV_MTU_256;
  std::uint8_t timeout = 10;
  std::uint8_t retry_cnt = 7;
  std::uint8_t rnr_retry = 7;
  std::uint8_t min_rnr_timer = 12;
  std::uint8_t read_depth = 4;
  std::uint32_t rq_psn_skew = 0;
};
inline constexpr Duration ack_timeout = wire::timeout_for(Terms{}.timeout);
inline constexpr Duration rnr_delay = wire::rnr_delay_for(Terms{}.min_rnr_timer);

/// A send request. Places are offsets into the two nodes' regions.
struct Work {
  ibv_wr_opcode opcode = IBV_WR_SEND;
  std::uint32_t length = 8;
  std::uint32_t local = 0;
  std::uint32_t remote = 0;
  unsigned flags = 0;
  std::uint64_t compare_add = 0;
  std::uint64_t swap = 0;
};

class Node final : verbs::Backend {
 public:
  static constexpr std::uint32_t region_size = 40 * 1024;
  static constexpr std::uint64_t iova = 0x10'0000;

  /// The region starts out with random bytes that differ from node to node.
  Node(Timers& timers, transport::Network& network, std::uint8_t number);

  void create_queue_pair(ibv_qp_type type);
  void connect(const Node& peer, const Terms& terms);
  /// For a transport that connects in another way.
  void aim_at(const Node& peer) { peer_ = &peer; }
  void move_to(ibv_qp_state state);
  void deregister() { region_.reset(); }

  void post(const Work& work);
  void post_receive(std::uint32_t length = 8, std::uint32_t offset = 0);

  // These take the completions, and check that they come once and in the order of posting.
  Statuses sent();
  Statuses received();
  std::vector<ibv_event_type> events();

  std::span<std::byte> memory(std::uint32_t offset = 0, std::uint32_t length = region_size);
  std::uint64_t& word(std::uint32_t offset);
  /// Whether the bytes on both sides of the region are as they were.
  bool surroundings_intact() const;
  std::uint32_t key() const { return key_; }
  verbs::QueuePair& qp() const { return *qp_; }

  IpAddress address;
  Locks locks;
  verbs::EngineCore core{0, locks.engines[0]};
  verbs::Device device;
  transport::SharedWindows windows;
  transport::Turns turns{windows, core.agenda, [] {}};
  transport::ib::Dispatcher engine;
  ibv_wc last_receive{};
  /// Lists have two pieces otherwise, which keeps them off the short path.
  bool posts_in_one_piece = false;

 private:
  static constexpr std::uint32_t margin = 4096;

  Result<std::unique_ptr<verbs::Transport>> make_transport(verbs::QueuePair& qp) override {
    return engine.make_endpoint(qp);
  }
  verbs::EngineCore& add_engine(std::uint32_t /*index*/, Mutex& /*mutex*/) override { return core; }
  Status join_group(const verbs::Membership& /*membership*/) override { return {}; }
  void leave_group(const verbs::Membership& /*membership*/) override {}

  Bytes original_;
  Bytes memory_;
  verbs::Context context_;
  verbs::Domain domain_;
  verbs::CompletionQueue send_cq_;
  verbs::CompletionQueue receive_cq_;
  std::unique_ptr<verbs::Region> region_;
  std::uint32_t key_;
  std::unique_ptr<verbs::QueuePair> qp_;
  const Node* peer_ = nullptr;
  std::uint64_t sends_posted_ = 0;
  std::uint64_t sends_polled_ = 0;
  std::uint64_t receives_posted_ = 0;
  std::uint64_t receives_polled_ = 0;
};

}  // namespace weft::test
