#pragma once

#include <deque>

#include "rsocket/socket.hpp"
#include "rsocket/stream.hpp"

namespace weft::rs {

/// SOCK_STREAM. A listener's lock comes before those of the sockets in its backlog.
class StreamSocket final : public Socket {
 public:
  StreamSocket(Service& service, int family) : Socket(service, family), local_{.family = family} {}

  // stream_socket_connect.cpp
  Status bind(const Address& address) override;
  Status connect(const Address& address) override;
  void close() override;
  Result<Address> local_address() override;
  void on_cm_event(CmEvent event) override;
  void on_timer() override;
  bool take_leave() override;

  // stream_socket_listen.cpp
  Status listen(int backlog);
  Result<std::shared_ptr<StreamSocket>> accept();

  // stream_socket.cpp
  Result<std::size_t> send(Cursor from, int flags, const std::optional<Address>& to) override;
  Result<Received> receive(Cursor into, int flags) override;
  Status shutdown(bool reading, bool writing) override;
  Status map(std::span<std::byte> buffer, bool for_peer, std::uint64_t offset);
  Status unmap(std::span<std::byte> buffer);
  Result<std::size_t> write_mapped(Cursor from, std::uint64_t offset, int flags);

 private:
  enum class Phase { idle, listening, connecting, connected };
  using Queue = std::deque<std::shared_ptr<StreamSocket>>;

  /// A listener's sockets on their way to raccept.
  struct Backlog {
    std::size_t limit = 0;  // of the last two, which hold buffers
    Queue waiting, answered, established;
  };

  static constexpr Events mapped_writable = 1U << 16;
  static constexpr Events released = 1U << 17;

  Completions* completions() override;
  void progress() override;
  Events readiness() override;
  std::size_t input() override;
  bool has_duties() override;
  Status apply_option(int level, int name, std::span<const std::byte> value) override;
  Result<std::size_t> report_option(int level, int name, std::span<std::byte> into) override;

  std::shared_ptr<StreamSocket> self();
  Status await_connection(Lock& held, const Patience& patience);
  Result<std::size_t> transmit(Cursor& from, int flags, Events room, auto write);

  Status make_id();
  Status bind_id(const Address& address);
  Status start_connecting(const Address& address);
  Status advance(const CmEvent& event);
  Status send_hello(int (*call)(rdma_cm_id*, rdma_conn_param*), rdma_conn_param terms);
  void schedule_probe();
  void hang_up();
  void release();

  void on_request(CmEvent event);
  void answer_waiting();
  bool answer();
  void on_handshake_over(const std::shared_ptr<StreamSocket>& arrival, bool established);
  void refuse_backlog();
  void abort();

  Phase phase_ = Phase::idle;
  Address local_;
  bool input_shut_ = false;
  bool failure_noted_ = false;
  Owned<rdma_cm_id> id_;
  std::optional<Stream> stream_;
  Backlog backlog_;
  // Of a socket that a listener made, until it is established:
  std::weak_ptr<StreamSocket> listener_;
  std::optional<CmEvent> request_;
  /// Keeps a closed socket until its last data has arrived.
  std::shared_ptr<StreamSocket> lingering_;
};

}  // namespace weft::rs
