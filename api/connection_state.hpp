// A connection's state machine. Its completion queue drives it through two descriptors: the id's
// event channel and a timer.
#pragma once

#include "cm_id.hpp"
#include "queue_pair_state.hpp"

namespace weft::inline v1::detail {

class ConnectionState final : public QueuePairState {
 public:
  using State = Connection::State;

  /// `request` is null for the side that connects.
  static Result<Connection> make(const Address& address, const ConnectionOptions& options,
                                 RequestState* request);
  ConnectionState(QueuePlan plan, const ConnectionOptions& options);
  ~ConnectionState() override;

  Status start();
  Status wait_until_established(Deadline deadline);
  Status reconnect(Backoff backoff);
  void disconnect();
  Status close(Deadline deadline);
  Result<std::size_t> replenish();

  void on_ready() override;
  Status prepare_to_receive() override;

  State state = State::prepared;
  CmId id;
  Address local;
  Address peer;
  std::vector<std::byte> private_data;
  std::vector<std::byte> peer_private_data;
  ReadDepths reads;
  Error reason;

 private:
  Status open(const ConnectionOptions& options, RequestState* request);
  ibv_qp* create_native(ibv_qp_init_attr& attributes) override;
  Status destroy_native() override;
  void on_early_completion(bool succeeded) override;
  void on_failure(const Error& error) override;

  Status resolve();
  Status offer();
  void read_events();
  Status handle(CmEvent& event);
  void establish();
  /// Records the first cause, and has `on_ready` act on it.
  void end_with(const Error& error);
  void hang_up();
  void end_attempt();
  void release_id();
  void pause();
  void set_timer(Deadline deadline);
  void notify(Slot& notice, Operation operation, const Error& error);

  /// Its pointers and its private data are not used after `make`.
  const ConnectionOptions options_;
  std::optional<Pool> pool_;
  UniqueFd timer_;
  Deadline deadline_;
  Backoff backoff_;
  std::uint32_t attempts_left_ = 0;
  std::chrono::milliseconds next_pause_{};
  bool passive_ = false;
  bool accepted_ = false;
  /// Nothing more will come from rdma_cm for this id.
  bool id_is_finished_ = false;
  Slot connected_notice_;
  Slot closed_notice_;
};

}  // namespace weft::inline v1::detail
