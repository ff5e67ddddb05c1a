// Data, readiness and options.
#include "rsocket/stream_socket.hpp"

#include <netinet/tcp.h>

namespace weft::rs {

std::shared_ptr<StreamSocket> StreamSocket::self() {
  return std::static_pointer_cast<StreamSocket>(shared_from_this());
}

Completions* StreamSocket::completions() {
  return phase_ == Phase::connected ? &stream_->completions() : nullptr;
}

void StreamSocket::progress() {
  if (phase_ != Phase::connected) return;
  stream_->progress();
  if (closed_ && stream_->finished()) return release();
  if (stream_->failure() != 0 && !std::exchange(failure_noted_, true)) {
    error_ = stream_->failure();
    rdma_disconnect(id_.get());
  }
}

Socket::Events StreamSocket::readiness() {
  switch (phase_) {
    case Phase::idle:
      return writable | POLLHUP | released | (error_ != 0 ? readable : 0);
    case Phase::listening:
      return backlog_.established.empty() ? 0 : readable;
    case Phase::connecting:
      return 0;
    case Phase::connected:
      break;
  }
  const bool no_input = input_shut_ || stream_->input_ended();
  const bool no_output = stream_->output_ended();
  // Programs such as rstream stop at a hang-up, so it waits until they have read everything.
  const bool hung_up = no_input && no_output && stream_->unread() == 0;
  return (no_input || stream_->unread() != 0 ? readable : 0) | (no_input ? POLLRDHUP : 0) |
         (no_output || stream_->can_write() ? writable : 0) |
         (no_output || stream_->can_write_mapped() ? mapped_writable : 0) | (hung_up ? POLLHUP : 0);
}

std::size_t StreamSocket::input() {
  return phase_ == Phase::connected ? stream_->unread() : backlog_.established.size();
}

bool StreamSocket::has_duties() {
  return phase_ == Phase::connected && (closed_ || stream_->owes_peer());
}

Status StreamSocket::await_connection(Lock& held, const Patience& patience) {
  if (phase_ == Phase::connecting) WEFT_CHECK(wait_for(held, writable, patience));
  if (phase_ == Phase::connected) return {};
  WEFT_CHECK(take_error());
  return fail(ENOTCONN);
}

Result<std::size_t> StreamSocket::transmit(Cursor& from, int flags, Events room, auto write) {
  if ((flags & MSG_OOB) != 0) return fail(EOPNOTSUPP);
  Lock held(mutex_);
  WEFT_CHECK(check_open());
  const Patience patience = this->patience(flags, options_.send_timeout);
  WEFT_CHECK(await_connection(held, patience));
  Status status;
  while (status && !stream_->output_ended()) {
    status = write();
    if (from.left() == 0) return from.done();
    if (status) status = wait_for(held, room, patience);
  }
  if (from.done() != 0) return from.done();
  WEFT_CHECK(status);
  WEFT_CHECK(take_error());
  return fail(EPIPE);
}

// Like TCP, it ignores an address.
Result<std::size_t> StreamSocket::send(Cursor from, int flags,
                                       const std::optional<Address>& /*to*/) {
  return transmit(from, flags, writable, [&] {
    stream_->write(from);
    return Status{};
  });
}

Result<std::size_t> StreamSocket::write_mapped(Cursor from, std::uint64_t offset, int flags) {
  return transmit(from, flags, mapped_writable,
                  [&] { return stream_->write_mapped(from, offset) ? Status{} : fail(EINVAL); });
}

Result<Received> StreamSocket::receive(Cursor into, int flags) {
  if ((flags & (MSG_OOB | MSG_TRUNC | MSG_ERRQUEUE)) != 0) return fail(EOPNOTSUPP);
  Lock held(mutex_);
  WEFT_CHECK(check_open());
  const Patience patience = this->patience(flags, options_.receive_timeout);
  WEFT_CHECK(await_connection(held, patience));
  const bool peek = (flags & MSG_PEEK) != 0;
  const bool wait_for_all = (flags & MSG_WAITALL) != 0 && !peek;
  Status status;
  while (status && into.left() != 0 && (into.done() == 0 || wait_for_all)) {
    if (stream_->unread() != 0) {
      stream_->read(into, peek);
      settle();
    } else if (input_shut_ || stream_->input_ended()) {
      // A post that failed has yet to become the socket's error.
      progress();
      if (stream_->unread() != 0) continue;
      if (into.done() == 0) status = take_error();
      break;
    } else {
      status = wait_for(held, readable, patience);
    }
  }
  if (into.done() == 0) WEFT_CHECK(status);
  return Received{.length = into.done(), .source = peer_};
}

Status StreamSocket::shutdown(bool reading, bool writing) {
  const Lock held(mutex_);
  WEFT_CHECK(check_open());
  if (phase_ == Phase::listening) {
    if (reading) release();
  } else if (phase_ == Phase::connecting) {
    release();
    error_ = ECONNRESET;
  } else if (phase_ == Phase::connected) {
    input_shut_ |= reading;
    if (writing) stream_->shut_down_output();
    if (input_shut_ && stream_->output_ended()) stream_->disconnect();
  } else {
    return fail(ENOTCONN);
  }
  settle();
  return {};
}

Status StreamSocket::map(std::span<std::byte> buffer, bool for_peer, std::uint64_t offset) {
  const Lock held(mutex_);
  WEFT_CHECK(check_open());
  if (phase_ != Phase::connected) return fail(ENOTCONN);
  WEFT_CHECK(stream_->map(buffer, for_peer, offset));
  settle();
  return {};
}

Status StreamSocket::unmap(std::span<std::byte> buffer) {
  const Lock held(mutex_);
  WEFT_CHECK(check_open());
  if (phase_ != Phase::connected) return fail(EINVAL);
  WEFT_CHECK(stream_->unmap(buffer));
  settle();
  return {};
}

Status StreamSocket::apply_option(int level, int name, std::span<const std::byte> value) {
  WEFT_CHECK(options_.set(level, name, value, stream_.has_value()));
  if ((level == SOL_SOCKET && name == SO_KEEPALIVE) ||
      (level == IPPROTO_TCP && name == TCP_KEEPIDLE))
    schedule_probe();
  return {};
}

Result<std::size_t> StreamSocket::report_option(int level, int name, std::span<std::byte> into) {
  if (level == SOL_SOCKET) {
    if (name == SO_TYPE) return store_option(into, int{SOCK_STREAM});
    if (name == SO_PROTOCOL) return store_option(into, int{IPPROTO_TCP});
    if (name == SO_ACCEPTCONN) return store_option(into, phase_ == Phase::listening ? 1 : 0);
  }
  if (level != IPPROTO_TCP || name != TCP_INFO) return options_.get(level, name, into);
  // Programs such as iperf3 print this whether or not the call worked. TCP's counters stay zero.
  constexpr std::array states{TCP_CLOSE, TCP_LISTEN, TCP_SYN_SENT, TCP_ESTABLISHED};
  tcp_info info{};
  info.tcpi_state = states[static_cast<std::size_t>(phase_)];
  if (phase_ == Phase::connected && stream_->input_ended())
    info.tcpi_state = stream_->output_ended() ? TCP_CLOSE : TCP_CLOSE_WAIT;
  info.tcpi_snd_mss = info.tcpi_rcv_mss = options_.segment_size;
  return store_option(into, info);
}

}  // namespace weft::rs
