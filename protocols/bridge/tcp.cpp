#include "protocols/bridge/tcp.hpp"

#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>

#include "protocols/copy.hpp"

namespace weft::bridge {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr std::size_t read_ahead = 4096;
constexpr std::size_t parts_per_call = 64;

Result<UniqueFd> open_socket(const Address& address) {
  UniqueFd opened(socket(address.native()->sa_family, SOCK_STREAM | socket_flags, 0));
  if (!opened) return fail("socket", errno);
  return opened;
}

Status enable(const UniqueFd& socket, int level, int option) {
  const int on = 1;
  if (setsockopt(socket.number(), level, option, &on, sizeof on) == 0) return {};
  return fail("setsockopt", errno);
}

Status bind_source(const UniqueFd& socket, const Address& source) {
  // Either way the port stays free for connections to other servers.
  WEFT_CHECK(source.port() == 0 ? enable(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT)
                                : enable(socket, SOL_SOCKET, SO_REUSEADDR));
  if (bind(socket.number(), source.native(), source.native_size()) != 0) return fail("bind", errno);
  return {};
}

}  // namespace

Result<TcpListener> TcpListener::listen(const Address& address) {
  WEFT_TRY(socket, open_socket(address));
  WEFT_CHECK(enable(socket, SOL_SOCKET, SO_REUSEADDR));
  if (address.native()->sa_family == AF_INET6) {
    WEFT_CHECK(enable(socket, IPPROTO_IPV6, IPV6_V6ONLY));
  }
  if (bind(socket.number(), address.native(), address.native_size()) != 0)
    return fail("bind", errno);
  if (::listen(socket.number(), SOMAXCONN) != 0) return fail("listen", errno);
  TcpListener listener;
  listener.socket_ = std::move(socket);
  return listener;
}

Result<std::optional<TcpClient>> TcpListener::poll() const {
  sockaddr_storage storage{};
  auto* const name = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  UniqueFd socket(accept4(fd(), name, &size, socket_flags));
  if (!socket) {
    if (errno == EAGAIN || errno == ECONNABORTED) return std::optional<TcpClient>();
    return fail("accept", errno);
  }
  WEFT_TRY(address, Address::from_native(*name));
  size = sizeof storage;
  if (getsockname(socket.number(), name, &size) != 0) return fail("getsockname", errno);
  WEFT_TRY(reached, Address::from_native(*name));
  return std::optional(TcpClient{std::move(socket), address, reached});
}

TcpSocket::TcpSocket(Loop& loop, std::function<void()> on_change)
    : on_change_(std::move(on_change)),
      watch_(loop, [this] { on_events(); }),
      connect_timer_(loop, [this] {
        set_failed("connect", ETIMEDOUT);
        abort();
        on_change_();
      }) {}

Status TcpSocket::adopt(UniqueFd socket) {
  connected_ = writable_ = true;
  return watch(std::move(socket));
}

Status TcpSocket::connect(const Address& server, const std::optional<Address>& source,
                          Deadline deadline) {
  WEFT_TRY(socket, open_socket(server));
  if (source) WEFT_CHECK(bind_source(socket, *source));
  if (::connect(socket.number(), server.native(), server.native_size()) != 0 &&
      errno != EINPROGRESS) {
    const bool is_taken = errno == EADDRNOTAVAIL && source && source->port() != 0;
    return fail("connect", is_taken ? EADDRINUSE : errno);
  }
  connect_timer_.start(deadline);
  return watch(std::move(socket));
}

Status TcpSocket::watch(UniqueFd socket) {
  socket_ = std::move(socket);
  WEFT_CHECK(enable(socket_, IPPROTO_TCP, TCP_NODELAY));
  WEFT_CHECK(enable(socket_, SOL_SOCKET, SO_KEEPALIVE));
  return watch_.start(socket_.number(), EPOLLIN | EPOLLPRI | EPOLLOUT | EPOLLRDHUP | EPOLLET);
}

void TcpSocket::on_events() {
  const std::uint32_t events = watch_.events();
  if ((events & EPOLLERR) != 0) {
    int code = 0;
    socklen_t size = sizeof code;
    getsockopt(socket_.number(), SOL_SOCKET, SO_ERROR, &code, &size);
    if (code != 0) set_failed(connected_ ? "TCP" : "connect", code);
  }
  connect_timer_.stop();
  connected_ = connected_ || static_cast<bool>(status_);
  read_until_empty_ |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR | EPOLLPRI)) != 0;
  readable_ |= read_until_empty_ || (events & EPOLLIN) != 0;
  writable_ |= (events & EPOLLOUT) != 0;
  flush();
  on_change_();
}

void TcpSocket::set_failed(const char* call, int code) {
  if (status_) status_ = fail(call, code);
  output_.consume(output_.size());
}

std::size_t TcpSocket::receive(std::span<std::byte> into) {
  if (!readable_ || input_ended_ || into.empty()) return 0;
  const ssize_t count = recv(socket_.number(), into.data(), into.size(), 0);
  if (count > 0) {
    readable_ = read_until_empty_ || static_cast<std::size_t>(count) == into.size();
    return count;
  }
  readable_ = false;
  if (count < 0 && errno == EAGAIN) return 0;
  if (count < 0) set_failed("recv", errno);
  input_ended_ = true;
  return 0;
}

std::size_t TcpSocket::read(std::span<std::byte> into) {
  const std::size_t buffered = std::min(into.size(), input_.size());
  copy_payload(input().first(buffered), into.data());
  consume(buffered);
  return buffered + receive(into.subspan(buffered));
}

bool TcpSocket::fill(std::size_t count) {
  while (input_.size() < count && readable_ && !input_ended_) {
    input_.commit(receive(input_.reserve(count - input_.size() + read_ahead)));
  }
  return input_.size() >= count;
}

std::size_t TcpSocket::transmit(std::span<const Bytes> parts) {
  std::size_t total = 0;
  while (!parts.empty() && writable_ && status_) {
    std::array<iovec, parts_per_call> vectors;
    msghdr message{.msg_iov = vectors.data(), .msg_iovlen = std::min(parts.size(), vectors.size())};
    std::size_t offered = 0;
    for (std::size_t i = 0; i < message.msg_iovlen; ++i) {
      vectors[i] = {const_cast<std::byte*>(parts[i].data()), parts[i].size()};
      offered += parts[i].size();
    }
    parts = parts.subspan(message.msg_iovlen);
    if (offered == 0) continue;
    const ssize_t count = sendmsg(socket_.number(), &message, MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) set_failed("send", errno);
    writable_ = count == static_cast<ssize_t>(offered);
    total += std::max<ssize_t>(count, 0);
  }
  return total;
}

std::size_t TcpSocket::write_some(std::span<const Bytes> parts) {
  return output_.empty() ? transmit(parts) : 0;
}

void TcpSocket::write(std::span<const Bytes> parts) {
  std::size_t written = write_some(parts);
  if (!status_) return;
  for (const Bytes part : parts) {
    const std::size_t skipped = std::min(written, part.size());
    written -= skipped;
    output_.append(part.subspan(skipped));
  }
}

void TcpSocket::flush() {
  const Bytes waiting = output_.bytes();
  const std::size_t written = transmit({&waiting, 1});
  if (!status_) return;
  output_.consume(written);
  if (output_state_ == Output::ending && output_.empty() && connected_) {
    output_state_ = Output::ended;
    if (shutdown(socket_.number(), SHUT_WR) != 0) set_failed("shutdown", errno);
  }
}

void TcpSocket::end_output() {
  if (output_state_ != Output::open) return;
  output_state_ = Output::ending;
  flush();
}

void TcpSocket::abort() {
  set_failed("TCP", ECONNABORTED);
  input_ended_ = true;
  connect_timer_.stop();
  watch_.stop();
  set_reset_on_close(true);
  socket_ = {};
}

void TcpSocket::reset() {
  abort();
  input_.consume(input_.size());
  status_ = {};
  connected_ = resets_on_close_ = readable_ = writable_ = read_until_empty_ = input_ended_ = false;
  output_state_ = Output::open;
}

void TcpSocket::set_reset_on_close(bool on) {
  if (!socket_ || std::exchange(resets_on_close_, on) == on) return;
  const linger setting{.l_onoff = on ? 1 : 0, .l_linger = 0};
  setsockopt(socket_.number(), SOL_SOCKET, SO_LINGER, &setting, sizeof setting);
}

}  // namespace weft::bridge
