// A bridge's session, which joins RPC on TCP to RPC-over-RDMA in either direction.
#pragma once

#include "protocols/bridge/bridge.hpp"
#include "protocols/bridge/prober.hpp"
#include "protocols/rpcrdma/endpoint.hpp"
#include "protocols/rpcrdma/record.hpp"

namespace weft::rpcrdma {

/// The bulk of a message goes between the socket and registered memory without a copy. While that
/// memory is used up the socket is not read, and while the socket is full the memory stays in use.
class Relay final : public bridge::Session {
 public:
  using Session::Session;

  /// For a TCP client, and for an RDMA client.
  Status start(bridge::Descriptor client);
  Status start(Request client);

 private:
  struct Record {
    RecordMark mark;
    Slice message;
  };

  Options endpoint_options();
  Status adopt(std::unique_ptr<Endpoint> endpoint);
  void on_completions();
  void pump();
  void probe();
  Status read_records();
  Status write_records();
  void end_for(bool caused_by_tcp, const Error& error);

  bool has_tcp_client_ = false;
  bool has_submitted_ = false;
  bool has_started_ = false;
  std::unique_ptr<Endpoint> endpoint_;
  RecordReader reader_{Options().largest_message};
  Buffer arriving_;
  bool lacks_memory_ = false;
  std::deque<Record> leaving_;
  /// Of the first of those, with its mark.
  std::size_t written_ = 0;
  bridge::Prober prober_{loop(), [this] { probe(); }};
  bridge::Watch watch_{loop(), [this] { on_completions(); }};
  bridge::TcpSocket socket_{loop(), [this] { pump(); }};
  bridge::Timer next_turn_{loop(), [this] { pump(); }};
};

}  // namespace weft::rpcrdma
