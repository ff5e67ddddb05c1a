// Either end of Linux's 9P/RDMA transport: one whole message in each SEND.
//
// There are no credits. A client has a receive posted for every request that is unanswered, and a
// server keeps as many posted as a client can have requests.
#pragma once

#include <deque>
#include <optional>

#include "protocols/ninep/conversation.hpp"
#include "weft/listener.hpp"

namespace weft::ninep {

inline constexpr std::uint16_t tcp_port = 564;
inline constexpr std::uint16_t rdma_port = 5640;
/// Linux's default for the mount option rq.
inline constexpr std::uint32_t receive_depth = 32;

struct ClientOptions {
  /// The address to connect from.
  std::optional<Address> source{};
};

/// No call blocks. Watch `fd()`, call `process` when it is readable, and then try the others.
class Transport {
 public:
  /// The client's end, and the server's.
  static Result<Transport> connect(const Address& server, const ClientOptions& client = {});
  static Result<Transport> accept(Request request);

  int fd() const { return link_.completions().fd(); }
  void process();

  /// The oldest message from the peer, or nothing. A server pops a request before it replies.
  Bytes peek() const { return inbox_.empty() ? Bytes() : inbox_.front().bytes(); }
  void pop();

  /// A buffer as long as the message that `header` begins, to fill and `send`. Fails with EAGAIN
  /// while it is too early for one.
  Result<Buffer> prepare(const Header& header);
  /// A message that breaks the rules of Conversation is refused.
  Status send(Buffer message);
  /// Sends an empty WRITE, which the peer's program never sees. If the peer's host has vanished,
  /// the connection then ends. Call it after a silence. A client sends none unless it awaits a
  /// reply.
  void probe();

  /// Why the connection ended: Connection::reason, or the rule that the peer broke.
  const Status& status() const { return status_; }
  /// Whether every SEND has completed.
  bool is_flushed() const { return sends_in_flight_ == 0; }
  std::size_t unanswered() const { return conversation_.unanswered(); }

 private:
  Transport(Connection link, bool is_client) : link_(std::move(link)), is_client_(is_client) {}

  Status on_completion(Completion& done);
  Status follow(Buffer& message, bool is_request);
  Status post_receives();
  bool may_send() const;
  void check(const Status& outcome);

  Connection link_;
  bool is_client_;
  Status status_;
  Conversation conversation_;
  /// Made when the first Tversion has given their size.
  std::optional<Pool> receives_;
  std::optional<Pool> sends_;
  std::deque<Buffer> inbox_;
  std::size_t sends_in_flight_ = 0;
  bool probing_ = false;
};

}  // namespace weft::ninep
