// A byte stream over a reliable connection, by the Sockets Direct Protocol.
#pragma once

#include <chrono>
#include <deque>
#include <optional>

#include "weft/listener.hpp"
#include "weft/sdp/credits.hpp"

namespace weft::sdp {

struct StreamOptions {
  /// This side's receives: at least 5, of 128 bytes to 16 MiB. Eight more buffers serve for
  /// sending.
  std::uint16_t buffers = 16;
  std::uint32_t buffer_size = 64 << 10;
  /// Like Nagle's algorithm: less than 4 KiB waits for more while an earlier message is in flight.
  bool coalesce = true;
  /// From this size on, `write` lets the peer read the caller's memory.
  std::size_t zero_copy_threshold = 256 << 10;
  /// For connecting, and the least that a READ gets to finish in.
  std::chrono::milliseconds timeout{10'000};
  /// How long a call that blocks polls before it sleeps.
  std::chrono::microseconds spin{1000};
  /// The address that `connect` starts from.
  std::optional<Address> source{};
};

/// A stream has no thread, so it makes progress only inside its calls. It belongs to one thread at
/// a time. Destroying one that is not closed aborts it.
class Stream {
 public:
  /// These two do not block. Reads and writes may follow at once, and wait for the connection.
  static Result<Stream> connect(const Address& server, const StreamOptions& options = {});
  /// Rejects a request that has no Hello.
  static Result<Stream> accept(Request request, const StreamOptions& options = {});

  // Calls that block.

  Status wait_until_established(Deadline deadline = {});
  /// Gives at least one byte, or 0 at the end of the stream. What arrived before a failure can be
  /// read first. After ETIMEDOUT the stream still works.
  Result<std::size_t> read(std::span<std::byte> into, Deadline deadline = {});
  /// Writes everything. Missing the deadline aborts the stream, since part may have gone. Small
  /// writes that are being coalesced leave at `flush`, or when any call has to wait.
  Status write(Bytes bytes, Deadline deadline = {});
  /// Waits until the device has sent everything, including the end after `shutdown`.
  Status flush(Deadline deadline = {});
  /// Sends the end, drops input until the peer's end, and disconnects. The stream is closed
  /// whatever the result.
  Status close(Deadline deadline = std::chrono::seconds(10));

  // Calls for an event loop: watch `fd()`, call `process` when it is readable, then try the rest.

  int fd() const { return link_.completions().fd(); }
  void process();
  /// The oldest unread bytes, where they arrived.
  Bytes peek() const { return unread_.empty() ? Bytes() : unread_.front().bytes(); }
  /// Takes no more than `peek` gave.
  void consume(std::size_t count);
  /// Room to write into, or none while the stream is full or cannot be written. `commit` sends the
  /// bytes that were put there, and must come before any other call.
  std::span<std::byte> reserve();
  void commit(std::size_t count);

  // Calls for both styles. None blocks.

  /// Half-close: the peer reads the end after what has been written, and may go on writing.
  void shutdown();
  /// Drops what is unsent. The peer gets ECONNRESET.
  void abort();
  void set_coalescing(bool on);
  /// Sends an empty WRITE, which the peer's program never sees. If the peer's host has vanished,
  /// the stream then fails. Call it after a silence.
  void probe();

  /// The first failure. ECONNRESET: the peer aborted or died. ECONNABORTED: this side aborted.
  /// EPROTO: the peer broke a rule. Otherwise it is Connection::reason.
  const Status& status() const { return status_; }
  /// Whether the peer has sent its end, and everything before it has been read.
  bool at_end() const { return peer_ended_ && unread_.empty(); }
  bool is_flushed() const { return unsent() == 0 && output_ != Output::ending && in_flight_ == 0; }
  /// Whether the connection is gone: by a failure, or because both sides have sent their ends.
  bool is_closed() const { return closed_; }

 private:
  enum class Output : std::uint8_t { open, ending, ended };
  static constexpr std::size_t small_write = 4096;

  Stream(Connection link, Pool send_buffers, const StreamOptions& options);
  template <class Prepare>
  static Result<Stream> make(const Domain& domain, const StreamOptions& options, Prepare prepare);

  // stream.cpp
  void on_greeting(Greeting theirs);
  void handle(Completion& done);
  Status on_completion(Completion& done);
  Status on_connected();
  Status on_closed(const Error& reason);
  void check(const Status& outcome);

  // receiving.cpp
  Status on_message(Buffer buffer);
  Status on_payload(const Message& message, Buffer buffer);
  Status on_control(const Message& message);
  void repost(Buffer buffer);
  void decline_offer();

  // sending.cpp
  std::size_t unsent() const { return filling_ ? filling_.size() - header_size : 0; }
  bool can_send(Need need) const;
  void transmit();
  void send(Message message, Buffer buffer);
  void send(const Message& message);

  // blocking.cpp
  template <class Condition>
  Status wait_until(Condition condition, Deadline deadline);
  template <class Condition>
  Status wait_while_not_reading(Condition condition, Deadline deadline);
  std::size_t copy_out(std::span<std::byte> into);
  std::size_t read_offer(std::span<std::byte> into, Deadline deadline);
  bool fetch(const Slice& sink, Deadline deadline);
  Status write_all(Bytes bytes, Deadline deadline);
  Result<std::size_t> lend(Bytes bytes, Deadline deadline);

  StreamOptions options_;
  Connection link_;
  Credits credits_;
  Status status_;
  bool established_ = false;
  /// On iWARP the side that accepted must not send first.
  bool awaits_first_message_ = false;
  bool closed_ = false;

  Pool send_buffers_;
  /// The longest message that both sides' buffers hold; 0 before the peer's greeting.
  std::size_t message_size_ = 0;
  /// The next Data message, with room for its header.
  Buffer filling_;
  /// It is not to wait for more bytes.
  bool push_ = false;
  std::size_t in_flight_ = 0;
  bool owes_update_ = false;
  bool probing_ = false;
  Output output_ = Output::open;
  std::uint32_t end_sequence_ = 0;
  /// Of our SrcAvail: the bytes that the peer has not read, and whether it still may.
  std::size_t lent_ = 0;
  bool lending_ = false;

  std::deque<Buffer> unread_;
  bool peer_ended_ = false;
  /// What is left of the peer's SrcAvail. It follows `unread_` in the stream.
  RemoteSlice offer_;
  bool reading_ = false;
  /// The answer that is due once nothing is left: RdmaRdCompl for these bytes, then SendSm.
  std::uint32_t read_from_offer_ = 0;
  bool owes_send_small_ = false;
};

}  // namespace weft::sdp
