#include "link/tcp/connection.hpp"

#include <netinet/tcp.h>

#include "base/kernel.hpp"
#include "link/tcp/sockets.hpp"

namespace weft::link::tcp {
namespace {

constexpr std::chrono::milliseconds first_pause{20};
constexpr std::chrono::seconds last_pause{5};

}  // namespace

Link::Connection::Connection(Link& link, Descriptor socket)
    : link_(link),
      socket_(std::move(socket)),
      pause_(first_pause),
      silence_(link.host_.timers, [this] { on_silence(); }),
      turn_([this] { user_->on_turn_to_write(); }) {}

Status Link::Connection::enrol() {
  link_.connections_.insert(this);
  link_.favourite_ = this;
  return control(EPOLL_CTL_ADD);
}

Status Link::Connection::control(int operation) {
  epoll_event event{.events = awaits_room_ ? EPOLLIN | EPOLLOUT : EPOLLIN, .data = {.ptr = this}};
  if (kernel::epoll_ctl(link_.epoll_.number(), operation, socket_.number(), &event) != 0)
    return fail_with_errno();
  return {};
}

void Link::Connection::watch_for_room(bool wanted) {
  if (std::exchange(awaits_room_, wanted) == wanted) return;
  link_.awaiting_room_ += wanted ? 1 : -1;
  // Changing an entry allocates nothing, so it cannot fail.
  (void)control(EPOLL_CTL_MOD);
}

bool Link::Connection::on_writable() {
  if (!awaits_room_) return false;
  watch_for_room(false);
  user_->on_turn_to_write();
  return true;
}

Result<std::size_t> Link::Connection::read(std::span<const iovec> pieces) {
  const Result<std::size_t> count = receive(socket_, pieces);
  if (count && *count != 0) {
    has_spoken_ = true;
    silence_.cancel();
    link_.moved_ += *count;
  }
  return count;
}

void Link::Connection::on_silence() {
  if (pause_ < last_pause) silence_.start(pause_ *= 4);
  user_->on_silence();
}

Result<std::size_t> Link::Connection::write(std::span<const iovec> pieces) {
  const Result<std::size_t> count = send(socket_, pieces);
  if (!std::exchange(has_spoken_, true)) silence_.start(pause_);
  if (count) link_.moved_ += *count;
  link_.bursts_.note_write(link_.host_.reactor.now());
  return count;
}

bool Link::Connection::defer() {
  if (!link_.bursts_.admits(link_.host_.reactor.now())) return false;
  link_.turns_.add(turn_);
  link_.host_.on_backlog();
  return true;
}

void Link::Connection::close(std::vector<std::byte> last_words) {
  if (!socket_) return;
  watch_for_room(false);
  (void)control(EPOLL_CTL_DEL);
  turn_.unlink();
  silence_.cancel();
  link_.connections_.erase(this);
  if (link_.favourite_ == this) link_.favourite_ = nullptr;
  link_.farewells_.add_later(std::move(socket_), std::move(last_words));
}

std::uint32_t Link::Connection::segment_size() const {
  const Result<int> size = ip_socket::get(socket_, IPPROTO_TCP, TCP_MAXSEG);
  return size ? *size : 0;
}

}  // namespace weft::link::tcp
