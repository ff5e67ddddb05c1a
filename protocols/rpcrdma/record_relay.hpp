// What the NFS bridge's two kinds of session share: records on TCP, and an endpoint on RDMA.
#pragma once

#include "protocols/bridge/bridge.hpp"
#include "protocols/bridge/prober.hpp"
#include "protocols/rpcrdma/endpoint.hpp"
#include "protocols/rpcrdma/record.hpp"

namespace weft::rpcrdma {

/// The bulk of a message goes between the socket and registered memory without a copy. While that
/// memory is used up the socket is not read, and while the socket is full the memory stays in use.
class RecordRelay : public bridge::Session {
 public:
  using Session::Session;

 protected:
  /// Whether it is time to connect or accept on RDMA.
  virtual bool is_due() const = 0;
  /// Sees each record from the socket before the endpoint does.
  virtual void on_record(Bytes message) = 0;
  /// Says whether a message from the endpoint may be written now. Later ones wait behind it.
  virtual Result<bool> admit(Bytes message) = 0;
  /// Called when all that can be done has been.
  virtual void on_idle() {}
  /// Each ends the session, but for that of a link that calls `drop_link` instead.
  virtual void on_socket_failure(const Error& error) = 0;
  virtual void on_link_failure(const Error& error) = 0;

  Options endpoint_options();
  Status adopt(std::unique_ptr<Endpoint> endpoint);
  bridge::TcpSocket& socket() { return socket_; }
  const bridge::TcpSocket& socket() const { return socket_; }
  bool has_started() const { return has_started_; }

  void pump();
  void probe();
  /// Resets the socket's connection, and forgets the parts of records that were on their way.
  void close_socket();
  /// Ends the RDMA connection alone. Records from the socket then go no further than `on_record`.
  /// Gives the XIDs of the calls that were admitted, but not written whole.
  std::vector<std::uint32_t> drop_link();

  /// For `end`. A client that has simply left needs no line in the log.
  static std::string about_client(const Error& error);
  std::string about_server(const Error& error) const;

 private:
  struct Record {
    RecordMark mark;
    Slice message;
  };

  void on_completions();
  Status read_records();
  Status find_memory();
  Status take_record();
  Status queue_records();
  Status write_records();

  bool has_started_ = false;
  std::unique_ptr<Endpoint> endpoint_;
  RecordReader reader_{Options().largest_message};
  Buffer arriving_;
  /// In its place once there is no endpoint.
  std::vector<std::byte> discarded_;
  bool lacks_memory_ = false;
  /// Not yet admitted.
  std::optional<Slice> held_;
  std::deque<Record> leaving_;
  /// Of the first of those, with its mark.
  std::size_t written_ = 0;
  bridge::Prober prober_{loop(), [this] { probe(); }};
  bridge::Watch watch_{loop(), [this] { on_completions(); }};
  bridge::TcpSocket socket_{loop(), [this] { pump(); }};
  bridge::Timer next_turn_{loop(), [this] { pump(); }};
};

}  // namespace weft::rpcrdma
