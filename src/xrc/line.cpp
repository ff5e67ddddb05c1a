#include "xrc/line.hpp"

#include "base/unix_socket.hpp"

namespace weft::xrc {

Result<std::unique_ptr<Line>> Line::adopt(Descriptor socket, Reactor& reactor, Owner& owner) {
  WEFT_TRY(peer, unix_socket::credentials(socket));
  if (peer.uid != geteuid()) return fail(EACCES);
  auto line = std::make_unique<Line>(std::move(socket), reactor, owner);
  WEFT_CHECK(line->watch_.start(line->socket_));
  return line;
}

void Line::send(const Message& message, std::span<const std::byte> payload) {
  std::vector<std::byte> bytes(sizeof message + payload.size());
  std::ranges::copy(payload, std::ranges::copy(unix_socket::bytes_of(message), bytes.begin()).out);
  unsent_.push_back(std::move(bytes));
  flush();
}

void Line::flush() {
  for (; !unsent_.empty(); unsent_.pop_front()) {
    const Status sent = unix_socket::send(socket_, unsent_.front());
    if (!sent && sent.error().value == EAGAIN) break;
    if (!sent) shutdown(socket_.number(), SHUT_RDWR);
  }
  if (!watch_.start(socket_, unsent_.empty() ? EPOLLIN : EPOLLIN | EPOLLOUT))
    shutdown(socket_.number(), SHUT_RDWR);
}

void Line::on_ready() {
  flush();
  std::vector<std::byte> bytes(sizeof(Message) + transport::largest_errand);
  const Result<unix_socket::Received> received = unix_socket::receive(socket_, bytes);
  if (!received && received.error().value == EAGAIN) return;
  if (!received || received->size < sizeof(Message)) return owner_.on_closed(*this);
  Message message{};
  std::memcpy(&message, bytes.data(), sizeof message);
  owner_.on_message(*this, message, std::span(bytes).first(received->size).subspan(sizeof message));
}

}  // namespace weft::xrc
