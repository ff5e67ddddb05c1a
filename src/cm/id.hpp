// An rdma_cm id: its addresses, its options and its events. This room does what the kernel does
// for librdmacm.
#pragma once

#include "cm/address_query.hpp"
#include "cm/connection.hpp"
#include "cm/manager.hpp"

namespace weft::cm {

class Id : Pinned {
 public:
  enum class Stage {
    idle,
    bound,
    listening,
    resolving,
    address_resolved,
    route_resolved,
    connecting
  };

  struct Options {
    bool reuse_address = false;
    bool only_family = false;
    std::uint8_t type_of_service = 0;
    std::optional<std::uint8_t> ack_timeout;
  };

  Id(Manager& manager, Channel& channel, rdma_port_space space, ibv_qp_type type,
     std::uint32_t number);

  Manager& manager() const { return manager_; }
  Channel& channel() const { return *channel_; }
  rdma_port_space space() const { return space_; }
  ibv_qp_type type() const { return type_; }
  std::uint32_t number() const { return number_; }
  Stage stage() const { return stage_; }
  const SocketAddress& local() const { return local_; }
  const SocketAddress& remote() const { return remote_; }
  const Options& options() const { return options_; }
  const Connection& connection() const { return *connection_; }
  Connection& connection() { return *connection_; }
  /// An id that is bound to a wildcard belongs to no device yet.
  bool has_device() const { return stage_ != Stage::idle && !local_.ip.is_any(); }
  /// The first, while it has no device.
  const verbs::Port& port() const { return manager_.device().ports[connection_->path().device]; }

  Status set_option(int name, const void* value, std::size_t size);
  Status bind(const SocketAddress& address) { return bind(address, Purpose::unknown); }
  Status listen(int backlog);
  Status resolve_address(const std::optional<SocketAddress>& source, SocketAddress destination,
                         Duration timeout);
  Status resolve_route();
  Status connect(const rdma_conn_param& parameters);
  Status accept(const rdma_conn_param& parameters);
  /// Takes the unread events along.
  void migrate(Channel& channel);

  /// Makes this new id the passive end of a request that came to `listener`.
  void adopt_request(Id& listener, const SocketAddress& local, const SocketAddress& remote);
  /// Tells the program of that request.
  void announce_request(Id& listener, Event event);
  bool backlog_full() const { return unseen_requests_ >= backlog_; }
  void note_request_seen() {
    if (unseen_requests_-- == backlog_) connection_->note_room_in_backlog();
  }

  void report(Event event);

  /// The C structure by which the program knows this id, once it does.
  void* face = nullptr;

 private:
  Status bind(const SocketAddress& address, Purpose purpose);
  Status require(Stage stage, const char* call) const;
  Status check_device(const IpAddress& source) const;
  void on_address_resolved(const IpAddress& source);
  void on_address_silent(Duration timeout);
  bool awaits_poll() const;
  void on_hold_over();
  void release_held();

  Manager& manager_;
  Channel* channel_;
  rdma_port_space space_;
  ibv_qp_type type_;
  std::uint32_t number_;
  Stage stage_ = Stage::idle;
  SocketAddress local_;
  SocketAddress remote_;
  Options options_;
  std::unique_ptr<AddressQuery> query_;
  int backlog_ = 0;
  int unseen_requests_ = 0;
  /// The id still has its listener's context, so Linux gives it no event.
  bool unaccepted_ = false;
  std::optional<Event> held_;  // see timing::disconnect_pause
  int pauses_left_ = 0;
  Timer hold_;
  std::unique_ptr<Connection> connection_;
};

}  // namespace weft::cm
