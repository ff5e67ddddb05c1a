#include "rsocket/datagram_socket.hpp"

#include <rdma/rsocket.h>

#include "base/kernel.hpp"

namespace weft::rs {
namespace {

using namespace std::chrono_literals;

// Further peers are served over UDP.
constexpr std::size_t most_peers = 4096;
constexpr std::size_t largest_udp_datagram = 65536;
constexpr int udp_batch = 64;
// What a queued datagram counts against SO_RCVBUF, beside its data.
constexpr std::size_t datagram_overhead = 64;
constexpr auto reminder_interval = 1s;
constexpr auto longest_udp_wait = 10ms;

}  // namespace

Status DatagramSocket::open() {
  const Lock held(mutex_);
  // With a flag in the type, librspreload leaves the socket to the kernel.
  WEFT_CHECK(udp_.adopt(kernel::socket(family(), SOCK_DGRAM | SOCK_CLOEXEC, 0)));
  return service_.watch(token_, udp_);
}

// The queues come at first use, so that options can still size them.
Status DatagramSocket::activate(const Address& local) {
  if (port_ || service_.is_iwarp()) return {};
  auto port = std::make_unique<DatagramPort>(options_);
  WEFT_CHECK(port->open(service_, service_.device_for(local), token_));
  port_ = std::move(port);
  settle();
  return {};
}

Status DatagramSocket::bind(const Address& address) {
  const Lock held(mutex_);
  WEFT_CHECK(check_open());
  WEFT_CHECK(activate(address));
  Address::Native native = address.native(family());
  return checked(::bind(udp_.number(), native.get(), native.length));
}

Status DatagramSocket::connect(const Address& address) {
  const Lock held(mutex_);
  WEFT_CHECK(check_open());
  WEFT_CHECK(activate({.family = family()}));
  Address::Native native = address.native(family());
  WEFT_CHECK(checked(::connect(udp_.number(), native.get(), native.length)));
  // The kernel turns a wildcard into an address of this host.
  WEFT_CHECK(checked(getpeername(udp_.number(), native.get(), &native.length)));
  peer_ = Address::from(native.storage);
  return {};
}

Address DatagramSocket::bound_address() const {
  Address::Native native;
  getsockname(udp_.number(), native.get(), &native.length);
  return Address::from(native.storage);
}

Result<Address> DatagramSocket::local_address() {
  const Lock held(mutex_);
  WEFT_CHECK(check_open());
  return bound_address();
}

Result<std::size_t> DatagramSocket::send(Cursor from, int flags, const std::optional<Address>& to) {
  if ((flags & (MSG_OOB | MSG_MORE)) != 0) return fail(EOPNOTSUPP);
  Lock held(mutex_);
  WEFT_CHECK(check_open());
  if (!to && !peer_) return fail(EDESTADDRREQ);
  const Address address = to ? *to : *peer_;
  const std::size_t length = from.left();
  const Patience patience = this->patience(flags, options_.send_timeout);
  WEFT_CHECK(activate({.family = family()}));
  while (!output_shut_) {
    WEFT_CHECK(take_error());
    const auto peer = peers_.find(address);
    const bool by_port = peer != peers_.end() && peer->second.route && peer->second.qpn != 0 &&
                         length <= peer->second.route->most_data;
    const Status sent = by_port ? send_by_port(from, address, peer->second)
                                : send_by_udp(from.parts(), address, true);
    if (sent) return length;
    if (sent.error().value != EAGAIN) return fail(sent.error());
    if (by_port) {
      WEFT_CHECK(wait_for(held, writable, patience));
      continue;
    }
    if (!patience.blocking || patience.deadline.value_or(Instant::max()) < Clock::now())
      return fail(EAGAIN);
    // In short spells, because another thread may close the descriptor.
    std::array room{pollfd{udp_.number(), POLLOUT}};
    held.unlock();
    WEFT_CHECK(poll_kernel(room, Clock::now() + longest_udp_wait));
    held.lock();
    WEFT_CHECK(check_open());
  }
  return fail(EPIPE);
}

Status DatagramSocket::send_by_port(Cursor& from, const Address& to, Peer& peer) {
  if (!port_->can_send()) return fail(EAGAIN);
  // UD never tells that a peer has restarted. One that has will answer this with its new number.
  if (const Instant now = Clock::now(); now >= peer.next_reminder) {
    peer.next_reminder = now + reminder_interval;
    (void)send_by_udp({}, to, false);
  }
  return port_->send(from, *peer.route, peer.qpn);
}

// A peer that reaches us through another device could not reach the queue pair.
std::uint32_t DatagramSocket::number_to_tell(const Address& peer) const {
  if (!port_) return 0;
  const auto known = peers_.find(peer);
  const bool has_route = known != peers_.end() && known->second.route;
  return has_route || !service_.has_several_devices() ? port_->number() : 0;
}

Status DatagramSocket::send_by_udp(std::span<const iovec> parts, const Address& to, bool has_data) {
  const Address local = bound_address();
  Header header = UdpHeader{has_data, number_to_tell(to)}.encode(
      local.family == to.family ? local : Address{.family = to.family});
  std::vector<iovec> all{{header.bytes.data(), header.size}};
  all.insert(all.end(), parts.begin(), parts.end());
  Address::Native native = to.native(family());
  const msghdr message{.msg_name = native.get(),
                       .msg_namelen = native.length,
                       .msg_iov = all.data(),
                       .msg_iovlen = all.size()};
  const NoCancel guard;
  return checked(sendmsg(udp_.number(), &message, MSG_DONTWAIT));
}

Result<Received> DatagramSocket::receive(Cursor into, int flags) {
  if ((flags & (MSG_OOB | MSG_ERRQUEUE)) != 0) return fail(EOPNOTSUPP);
  Lock held(mutex_);
  WEFT_CHECK(check_open());
  if (inbox_.empty())
    WEFT_CHECK(wait_for(held, readable, patience(flags, options_.receive_timeout)));
  if (inbox_.empty()) {
    WEFT_CHECK(take_error());
    return Received{};
  }
  const auto& [source, data] = inbox_.front();
  into.scatter(data.data(), std::min(data.size(), into.left()));
  const Received received{.length = (flags & MSG_TRUNC) != 0 ? data.size() : into.done(),
                          .truncated = into.done() < data.size(),
                          .source = source};
  if ((flags & MSG_PEEK) == 0) {
    inbox_cost_ -= data.size() + datagram_overhead;
    inbox_.pop_front();
    settle();
  }
  return received;
}

void DatagramSocket::progress() {
  if (!port_) return;
  port_->drain([this](Bytes datagram) {
    std::optional<UdHeader> header = UdHeader::parse(datagram);
    if (!header) return;
    // The header has no scope. A link-local peer has given its own over UDP.
    const auto known = peers_.lower_bound(header->source);
    if (known != peers_.end() && known->first.ip == header->source.ip)
      header->source.scope = known->first.scope;
    if (!peer_ || header->source == *peer_) enqueue(header->source, datagram.subspan(header->size));
  });
}

void DatagramSocket::on_readable() {
  std::array<std::byte, largest_udp_datagram> bytes;
  const Lock held(mutex_);
  // Datagrams that came by the port before these stay before them.
  progress();
  for (int count = 0; count < udp_batch && !closed_; ++count) {
    Address::Native source;
    const ssize_t length = recvfrom(udp_.number(), bytes.data(), bytes.size(), MSG_DONTWAIT,
                                    source.get(), &source.length);
    if (length < 0) {
      if (errno != EAGAIN) error_ = errno;
      break;
    }
    on_udp(Address::from(source.storage), std::span(bytes).first(length));
  }
  settle();
}

void DatagramSocket::on_udp(const Address& source, Bytes datagram) {
  const std::optional<UdpHeader> header = UdpHeader::parse(datagram);
  if (!header) return;
  if (header->has_data) enqueue(source, datagram.subspan(header->size));
  if (!port_ || (header->qpn == 0 && !service_.has_several_devices())) return;
  if (meet(source, header->qpn) || (header->has_data && header->qpn != 0))
    (void)send_by_udp({}, source, false);
}

// True if the peer, or its number, is new.
bool DatagramSocket::meet(const Address& address, std::uint32_t qpn) {
  if (peers_.size() == most_peers && !peers_.contains(address)) return false;
  const auto [entry, is_new] = peers_.try_emplace(address);
  Peer& peer = entry->second;
  if (is_new) {
    if (auto route = port_->find_route(bound_address(), address)) peer.route = std::move(*route);
    peer.next_reminder = Clock::now() + reminder_interval;
  }
  return std::exchange(peer.qpn, qpn) != qpn || is_new;
}

void DatagramSocket::enqueue(const Address& source, Bytes data) {
  if (inbox_cost_ >= static_cast<std::size_t>(options_.receive_buffer)) return;
  try {
    inbox_.push_back({source, {data.begin(), data.end()}});
    inbox_cost_ += data.size() + datagram_overhead;
  } catch (const std::bad_alloc&) {
    // It is lost, as when the buffer is full.
  }
}

Socket::Events DatagramSocket::readiness() {
  return (input_shut_ || !inbox_.empty() ? readable : 0) | (input_shut_ ? POLLRDHUP : 0) |
         (output_shut_ || !port_ || port_->can_send() ? writable : 0) |
         (input_shut_ && output_shut_ ? POLLHUP : 0) | (!port_ || port_->all_sent() ? all_sent : 0);
}

Status DatagramSocket::shutdown(bool reading, bool writing) {
  const Lock held(mutex_);
  WEFT_CHECK(check_open());
  input_shut_ |= reading;
  output_shut_ |= writing;
  settle();
  // Linux too acts first, and programs use that to wake a reader.
  return peer_ ? Status{} : fail(ENOTCONN);
}

void DatagramSocket::close() {
  Lock held(mutex_);
  closed_ = true;
  service_.unwatch(udp_);
  udp_ = {};
  settle();
  if (port_) (void)await(held, all_sent, {.deadline = Clock::now() + closing_time});
  peers_.clear();
  port_.reset();
}

bool DatagramSocket::take_leave() {
  const Lock held(mutex_);
  closed_ = true;
  progress();
  if (port_ && !port_->all_sent()) return false;
  peers_.clear();
  port_.reset();
  return true;
}

Status DatagramSocket::apply_option(int level, int name, std::span<const std::byte> value) {
  if (level != SOL_RDMA)
    WEFT_CHECK(checked(setsockopt(udp_.number(), level, name, value.data(), value.size())));
  const Status kept = options_.set(level, name, value, level == SOL_RDMA && port_);
  return level == SOL_RDMA ? kept : Status{};
}

Result<std::size_t> DatagramSocket::report_option(int level, int name, std::span<std::byte> into) {
  if (level == SOL_RDMA || (level == SOL_SOCKET && (name == SO_SNDBUF || name == SO_RCVBUF)))
    return options_.get(level, name, into);
  socklen_t length = into.size();
  WEFT_CHECK(checked(getsockopt(udp_.number(), level, name, into.data(), &length)));
  return std::size_t{length};
}

}  // namespace weft::rs
