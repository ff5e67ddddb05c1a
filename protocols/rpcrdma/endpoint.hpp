// What the two ends of an RPC-over-RDMA connection share: whole RPC messages go in and come out.
#pragma once

#include <deque>
#include <functional>
#include <string>

#include "protocols/rpcrdma/outbox.hpp"
#include "protocols/rpcrdma/rpc.hpp"
#include "protocols/rpcrdma/stock.hpp"

namespace weft::rpcrdma {

struct Options {
  const Binding* binding = nullptr;
  /// The inline threshold that this side offers in each direction: a multiple of 1024.
  std::size_t inline_size = 4096;
  /// Calls in flight, as asked for by a client and granted by a server.
  std::uint32_t credits = 32;
  /// The longest call or reply. The default has room for 1 MiB of data.
  std::size_t largest_message = (1024 + 16) << 10;
  /// Offered only if the device has memory windows.
  bool remote_invalidation = true;
  /// Hears of trouble that the endpoint outlives.
  std::function<void(const std::string&)> on_notice;
  /// The address that a client connects from.
  std::optional<Address> source{};
  /// Private data to follow the terms. The portable limit is 48 bytes.
  std::vector<std::byte> more_private_data{};
  /// Sees the peer's whole private data on each connection, before any message is sent on it. Its
  /// failure is that of `dispatch`.
  std::function<Status(Bytes)> check_peer{};
};

/// It has a domain and a completion queue of its own, never blocks, and belongs to one thread.
/// After any error but EAGAIN from `allocate`, it can only be destroyed.
///
/// Calls in the reverse direction (RFC 8167), as on the back channel of NFSv4.1, go through the
/// same functions. They and their replies must fit inline. A call in either direction that the
/// transport cannot complete gets the reply SYSTEM_ERR, and a notice.
class Endpoint {
 public:
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  virtual ~Endpoint() = default;

  /// Begins to connect or to accept.
  Status start() { return link_.start(); }
  /// Call `dispatch` whenever this is readable.
  int fd() const { return link_.completions().fd(); }
  /// Fails with ECONNRESET when a client has left, and EBADMSG when the peer broke the protocol.
  Status dispatch();

  /// Memory for `submit`. After EAGAIN, try again after the next `dispatch`.
  Result<Buffer> allocate(std::size_t size);
  /// Takes a call or a reply, without a record mark.
  Status submit(Buffer message);
  /// The memory of these messages is bounded, so keeping them holds the peer back. Call `resume`
  /// after letting go of some.
  std::optional<Slice> next_message();
  bool has_message() const { return !inbox_.empty(); }
  Status resume();
  /// On InfiniBand and RoCE a peer's death shows only when something is sent to it. This sends an
  /// empty WRITE, which the peer's program never sees. Call it after a silence.
  Status probe();

  /// As agreed for the present connection.
  const Terms& terms() const { return terms_; }
  const Options& options() const { return options_; }
  const Connection& connection() const { return link_; }

 protected:
  /// Calls in flight in the reverse direction.
  static constexpr std::uint32_t reverse_credits = 8;

  /// What an endpoint is made of.
  struct Parts {
    Options options;
    Terms offer;
    Connection link;
    Pool send_buffers;
    Pool reverse_buffers;
  };

  static Result<ConnectionOptions> connection_options(const Options& options);
  static Result<Parts> gather(Connection link, const Options& options);
  explicit Endpoint(Parts parts);

  virtual Status on_submitted(const Envelope& envelope, Slice message) = 0;
  /// These three only queue requests, since the receive has yet to be posted again.
  virtual Status on_received(Bytes message) = 0;
  virtual Status on_completed(std::uint64_t tag) = 0;
  virtual Status on_closed(const Error& reason, bool was_established) = 0;
  /// Starts what has waited for credits or memory, until something fails with EAGAIN.
  virtual Status start_waiting() = 0;

  void deliver(Slice message) { inbox_.push_back(std::move(message)); }
  /// For a message of the reverse direction, which cannot wait for the stock.
  Status deliver_reverse(Bytes message);
  /// Queues a message of the reverse direction, and says whether it fits.
  bool send_reverse(std::uint32_t xid, Bytes message);
  void notice(const std::string& text) const;
  void notice_failure(std::uint32_t xid, std::string_view cause) const;
  void disconnect();

  Connection& link() { return link_; }
  Outbox& outbox() { return outbox_; }
  Stock& incoming() { return incoming_; }

 private:
  Status handle(Completion& done);

  Options options_;
  Terms offer_;
  Terms terms_;
  Connection link_;
  Stock incoming_;
  Stock outgoing_;
  Pool reverse_buffers_;
  Outbox outbox_;
  std::deque<Slice> inbox_;
  bool can_send_ = false;
  /// From `connected` to `closed`.
  bool is_established_ = false;
};

/// Fails unless the RPC message bears the XID of its transport header, and goes that way.
Status check_envelope(Bytes message, std::uint32_t xid, Direction direction);
/// Whether this is an inline message that goes that way.
bool is_inline(const Header& header, Bytes payload, Direction direction);

}  // namespace weft::rpcrdma
