// One id's side of an iWARP connection: a TCP socket, MPA's request and reply, and then an endpoint
// on the queue pair. As in Linux, the adapter moves the queue pair to RTS and to ERR.
#pragma once

#include "cm/connection.hpp"
#include "link/tcp/link.hpp"
#include "link/tcp/listener.hpp"
#include "link/tcp/tap.hpp"

namespace weft::cm {

class IwarpConnection final : public Connection, transport::iwarp::Endpoint::Owner {
 public:
  IwarpConnection(Id& id, Streams& streams);

  Result<std::uint16_t> bind(const SocketAddress& address, Purpose purpose) override;
  void unbind() override { socket_ = {}; }
  Status listen() override;
  void note_room_in_backlog() override;

  wire::Qpn queue_pair() const override { return {qp_number_}; }
  const char* phase() const override;
  /// For a fault. False unless it is open, and serves the queue pair `qp`, or that is zero.
  bool reset(std::uint32_t qp);

  rdma_conn_param depths() const override;
  Status connect(const rdma_conn_param& parameters) override;
  Status check_accept(const rdma_conn_param& parameters) const override;
  Status accept(const rdma_conn_param& parameters) override;
  Status reject(std::span<const std::byte> private_data, std::uint16_t reason) override;
  Status disconnect() override;
  void abandon() override;
  Result<int> queue_pair_attributes(ibv_qp_attr& attributes) const override;

 private:
  enum class State { unused, calling, request_received, awaiting_opening, established, closed };

  void call();
  Status dial();
  void on_reply(link::tcp::Greeting::Outcome outcome);
  void on_failed_call(const link::tcp::Greeting::Mishap& mishap);
  void on_request(link::tcp::Caller caller, wire::MpaFrame request);
  void on_timer();
  void establish();
  // An engine calls these two, without the control lock, so they only leave word.
  void on_first_frame() override;
  void on_closed() override;
  void leave_word(void (IwarpConnection::*action)()) noexcept;
  void note_closed();
  /// Acts under its engine's lock. False if there is no endpoint any more.
  bool with_endpoint(const std::function<void(transport::iwarp::Endpoint&)>& act);

  Result<verbs::QueuePair*> unconnected_queue_pair(std::uint32_t number, const char* call) const;
  /// Gets what the queue pair will need, so that a shortage can be the error of a call.
  Status prepare_for(std::uint32_t number, const char* call) const;
  Status start_endpoint(Descriptor socket, const transport::iwarp::Terms& terms, const char* call);
  std::shared_ptr<link::tcp::Transcript> begin_transcript(const SocketAddress& local,
                                                          const SocketAddress& remote) const;
  void end(rdma_cm_event_type type, int error, std::vector<std::byte> private_data = {});

  Streams& streams_;
  State state_ = State::unused;
  Descriptor socket_;  // while nothing else has it
  std::unique_ptr<link::tcp::Listener> listener_;
  std::unique_ptr<link::tcp::Greeting> greeting_;
  wire::MpaFrame request_;
  std::uint32_t qp_number_ = 0;
  transport::iwarp::Depths own_depths_;
  verbs::EngineCore* engine_ = nullptr;                // whose lock guards the next two
  transport::iwarp::Endpoint* endpoint_ = nullptr;     // the queue pair's, until it has closed
  link::tcp::Tap* tap_ = nullptr;                      // the endpoint's
  std::shared_ptr<link::tcp::Transcript> transcript_;  // under --capture
  Duration listener_pause_{};
  Timer timer_;
};

}  // namespace weft::cm
