// One id's side of the InfiniBand CM protocol: the three-way handshake and the disconnect for
// connected types, or one lookup for UD.
#pragma once

#include "base/timers.hpp"
#include "cm/connection.hpp"

namespace weft::cm {

class IbConnection final : public Connection {
 public:
  explicit IbConnection(Id& id);

  bool passive() const { return passive_; }
  std::uint32_t remote_id() const { return remote_id_; }

  Result<std::uint16_t> bind(const SocketAddress& address, Purpose purpose) override;
  void unbind() override;
  Status listen() override;
  void note_client() override;
  void note_room_in_backlog() override;

  wire::Qpn queue_pair() const override { return {own_qpn_ & wire::mask24}; }
  const char* phase() const override {
    if (state_ == State::established) return "established";
    return state_ < State::established ? "connecting" : "disconnected";
  }
  rdma_conn_param depths() const override {
    return {.responder_resources = terms_.responder_resources,
            .initiator_depth = terms_.initiator_depth};
  }
  Status connect(const rdma_conn_param& parameters) override;
  Status check_accept(const rdma_conn_param& parameters) const override;
  Status accept(const rdma_conn_param& parameters) override;
  Status reject(std::span<const std::byte> private_data, std::uint16_t reason) override;
  Status confirm() override;
  Status assume_established() override;
  Status disconnect() override;
  void abandon() override;
  Result<int> queue_pair_attributes(ibv_qp_attr& attributes) const override;

  // For the manager.
  /// Gives the event that announces the request.
  Event on_request(const wire::CmMessage& request, const Path& back);
  bool is_from_peer(const wire::CmMessage& message, const wire::Route& route) const;
  void on_message(const wire::CmMessage& message);
  void on_peer_gone();
  bool awaits_answer_to(const Bounce& bounce) const;
  bool is_requesting(const IpAddress& peer) const;
  void on_bounce(Errno error);

 private:
  enum class State {
    unused,
    request_sent,
    request_received,
    reply_sent,
    reply_received,
    established,
    disconnect_sent,
    disconnect_received,
    time_wait,
    closed,
  };

  /// What the two ends have agreed, from our queue pair's point of view.
  struct Terms {
    std::uint32_t remote_qpn = 0;
    std::uint32_t send_psn = 0;
    std::uint32_t receive_psn = 0;
    std::uint8_t responder_resources = 0;
    std::uint8_t initiator_depth = 0;
    std::uint8_t retry_count = 0;
    std::uint8_t rnr_retry_count = 0;
    std::uint8_t ack_timeout = 0;
  };

  bool is_lookup() const;
  wire::CmMessage make(wire::CmKind kind, std::span<const std::byte> private_data = {}) const;
  void send(const wire::CmMessage& message);
  /// Sends again until something else is sent, or the timer is stopped.
  void send_until_answered(const wire::CmMessage& message, State state);
  /// On the local link, aims the path at the process that listens.
  void find_listener();
  /// False once the grace for a listener to appear is used up.
  bool await_listener();
  Event agree(const wire::CmMessage& offer, rdma_cm_event_type type);
  void on_repeated_request();
  void on_reply(const wire::CmMessage& reply);
  void on_lookup_reply(const wire::CmMessage& reply);
  void on_reject(const wire::CmMessage& reject);
  void request_smaller_mtu();
  void on_disconnect_request(const wire::CmMessage& request);
  void on_timer();
  void explain_wait() const;
  void enter(State state);
  /// What Linux sends when an id in this state is destroyed.
  std::optional<wire::CmMessage> farewell() const;
  wire::CmMessage::About subject_of_reject() const;
  void renew_will();
  /// Counts as a user of that process on this host, and of no other.
  void use(std::optional<wire::Slot> slot);
  void report(rdma_cm_event_type type, int status = 0, const wire::CmMessage* carrying = nullptr);

  State state_ = State::unused;
  bool passive_ = false;
  Terms terms_;
  std::uint32_t own_qpn_ = 0;
  std::uint32_t remote_id_ = 0;
  std::uint64_t transaction_ = 0;
  std::optional<wire::CmMessage> last_sent_;
  int retries_left_ = 0;
  Duration listener_pause_{};
  bool awaiting_listener_ = false;
  std::optional<wire::Slot> used_;
  bool peer_is_patient_ = false;
  WillNote will_;
  bool peer_has_it_ = false;  // by a receipt, for the message that awaits its answer
  Timer timer_;
  Timer overdue_;
};

}  // namespace weft::cm
