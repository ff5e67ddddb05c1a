#include "weft/rds/rds.hpp"

#include <poll.h>

#include "protocols/rds/node.hpp"

namespace weft::rds {
namespace {

Status serve_until(Node& node, const char* call, Deadline deadline, const auto& done) {
  for (bool last = false; !done();) {
    if (last) return fail(call, ETIMEDOUT, "the deadline passed");
    pollfd watched{node.mesh().fd(), POLLIN, 0};
    if (poll(&watched, 1, deadline.poll_timeout()) < 0 && errno != EINTR) {
      return fail("poll", errno);
    }
    last = deadline.has_passed();
    WEFT_CHECK(node.mesh().dispatch());
  }
  return {};
}

}  // namespace

Socket::~Socket() {
  if (node_) node_->unbind(port_);
}

Status Socket::try_send(const Address& to, Bytes payload) {
  const Status queued = node_->send(port_, to, payload);
  node_->mesh().settle();
  return queued;
}

std::optional<Datagram> Socket::try_receive() {
  std::optional<Datagram> datagram = node_->ports().take(port_);
  node_->mesh().settle();
  return datagram;
}

Status Socket::send(const Address& to, Bytes payload, Deadline deadline) {
  Status sent;
  WEFT_CHECK(serve_until(*node_, "send", deadline, [&] {
    sent = try_send(to, payload);
    return sent || (sent.error().code != EAGAIN && sent.error().code != ENOBUFS);
  }));
  return sent;
}

Result<Datagram> Socket::receive(Deadline deadline) {
  WEFT_CHECK(serve_until(*node_, "receive", deadline, [&] { return unread() != 0; }));
  return *try_receive();  // NOLINT(bugprone-unchecked-optional-access): something is unread
}

Status Socket::flush(Deadline deadline) {
  return serve_until(*node_, "flush", deadline, [&] { return unacknowledged() == 0; });
}

Address Socket::address() const { return node_->mesh().address().with_port(port_); }
std::size_t Socket::unacknowledged() const { return node_->ports().at(port_).unacknowledged; }
std::size_t Socket::unread() const { return node_->ports().at(port_).unread; }

Result<Host> Host::open(const Address& local) {
  auto node = std::make_shared<Node>();
  WEFT_CHECK(node->open(local));
  return Host(std::move(node));
}

Result<Socket> Host::bind(Port port, SocketOptions options) {
  WEFT_TRY(bound, node_->ports().bind(port, options));
  return Socket(node_, bound);
}

int Host::fd() const { return node_->mesh().fd(); }
Status Host::dispatch() { return node_->mesh().dispatch(); }
Status Host::close(Deadline deadline) { return node_->close(deadline); }

Status Host::health(const Address& peer) const {
  const Peer* const known = node_->find(peer);
  if (known == nullptr || known->trouble().code == 0) return {};
  return fail(known->trouble());
}

void Host::disconnect(const Address& peer) {
  if (Peer* const known = node_->find(peer)) known->disconnect();
}

}  // namespace weft::rds
