// TCP without blocking.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <span>

#include "protocols/bridge/byte_queue.hpp"
#include "protocols/bridge/loop.hpp"
#include "weft/address.hpp"

namespace weft::bridge {

struct TcpClient {
  UniqueFd socket;
  Address address;
  /// The listener's end of the connection.
  Address reached;
};

/// Has the shape of weft::Listener: when `fd()` is readable, call `poll`.
class TcpListener {
 public:
  /// An IPv6 wildcard takes no IPv4 clients.
  static Result<TcpListener> listen(const Address& address);

  int fd() const { return socket_.number(); }
  Result<std::optional<TcpClient>> poll() const;

 private:
  UniqueFd socket_;
};

/// A connection with TCP_NODELAY and keep-alive.
///
/// `on_change` is called from the loop when it has connected or failed, when bytes or the end have
/// arrived, and when the backlog has shrunk or there is room to write. It is called once for each
/// change, so an owner that leaves bytes unread must come back for them by itself. Leaving them is
/// how it holds the peer back.
class TcpSocket {
 public:
  TcpSocket(Loop& loop, std::function<void()> on_change);

  /// Call one of these, once or after `reset`. Reads and writes may follow at once; they wait for
  /// the connection.
  Status adopt(UniqueFd socket);
  /// Fails with EADDRINUSE, and may be called again, if `source` names a port that is taken.
  Status connect(const Address& server, const std::optional<Address>& source,
                 Deadline deadline = std::chrono::seconds(10));

  bool is_connected() const { return connected_; }
  /// The first failure, for good. Later writes are dropped; what had arrived can still be read.
  const Status& status() const { return status_; }

  /// Takes buffered input first, and then reads straight into `into`. Gives 0 if nothing is there.
  std::size_t read(std::span<std::byte> into);
  /// Says whether `input()` now has `count` bytes. It reads up to 4 KiB more.
  bool fill(std::size_t count);
  /// Valid until the next `fill`.
  Bytes input() const { return input_.bytes(); }
  void consume(std::size_t count) { input_.consume(count); }
  /// A read has met the end of the stream or a failure. `input()` may still hold bytes.
  bool input_ended() const { return input_ended_; }

  /// Writes what the kernel takes now, and says how much. Takes nothing while there is a backlog.
  std::size_t write_some(std::span<const Bytes> parts);
  std::size_t write_some(Bytes bytes) { return write_some(std::span(&bytes, 1)); }
  /// Takes everything, and copies what has to wait. The owner keeps `backlog()` bounded.
  void write(std::span<const Bytes> parts);
  void write(std::initializer_list<Bytes> parts) { write(std::span(parts)); }
  std::size_t backlog() const { return output_.size(); }
  /// Sends the end of the stream after the backlog.
  void end_output();

  /// Closes with a reset, so that the peer cannot take the stream for complete. Destroying the
  /// socket closes it in the ordinary way, and drops the backlog.
  void abort();
  /// Aborts, and is then as new.
  void reset();
  /// While on, any closing is such a reset, even by the death of the process.
  void set_reset_on_close(bool on);

 private:
  Status watch(UniqueFd socket);
  void on_events();
  void set_failed(const char* call, int code);
  std::size_t receive(std::span<std::byte> into);
  std::size_t transmit(std::span<const Bytes> parts);
  void flush();

  std::function<void()> on_change_;
  UniqueFd socket_;
  Watch watch_;
  Timer connect_timer_;
  ByteQueue input_;
  ByteQueue output_;
  Status status_;
  bool connected_ = false;
  bool resets_on_close_ = false;
  /// The watch is edge-triggered, so these remember what it said until a call finds otherwise.
  bool readable_ = false;
  bool writable_ = false;
  /// A short read shows that nothing is left, except before the end or urgent data.
  bool read_until_empty_ = false;
  bool input_ended_ = false;
  enum class Output : std::uint8_t { open, ending, ended } output_state_ = Output::open;
};

}  // namespace weft::bridge
