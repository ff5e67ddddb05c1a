#include "link/local/line.hpp"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "base/kernel.hpp"
#include "base/unix_socket.hpp"

namespace weft::link::local {
namespace {

// A few messages for each queue pair that a process can have. Nothing is repeated meanwhile.
constexpr std::size_t most_waiting = 1 << 19;

}  // namespace

Line::Line(Descriptor socket, const Descriptor& epoll, std::uint64_t token)
    : socket_(std::move(socket)), epoll_(epoll), token_(token) {}

Status Line::control(int operation) {
  epoll_event event{.events = waiting_.empty() ? EPOLLIN : EPOLLIN | EPOLLOUT,
                    .data = {.u64 = token_}};
  if (kernel::epoll_ctl(epoll_.number(), operation, socket_.number(), &event) != 0)
    return fail_with_errno();
  return {};
}

void Line::unwatch() {
  const Lock held(mutex_);
  (void)control(EPOLL_CTL_DEL);
}

Status Line::post(const Message& message, std::span<const int> descriptors) {
  return post(unix_socket::bytes_of(message), descriptors);
}

Status Line::post(std::span<const std::byte> message, std::span<const int> descriptors) {
  const Lock held(mutex_);
  if (!waiting_.empty()) return keep(message, descriptors);
  const Status sent = unix_socket::send(socket_, message, descriptors);
  if (sent || sent.error().value != EAGAIN) return sent;
  WEFT_CHECK(keep(message, descriptors));
  return control(EPOLL_CTL_MOD);
}

Status Line::keep(std::span<const std::byte> message, std::span<const int> descriptors) try {
  if (waiting_.size() == most_waiting) return fail(ENOBUFS);
  Waiting kept{{message.begin(), message.end()}};
  for (const int number : descriptors) {
    WEFT_TRY(copy, Descriptor::adopt(fcntl(number, F_DUPFD_CLOEXEC, 0)));
    kept.descriptors.push_back(std::move(copy));
  }
  waiting_.push_back(std::move(kept));
  return {};
} catch (const std::bad_alloc&) {
  return fail(ENOMEM);
}

void Line::flush() {
  const Lock held(mutex_);
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const Waiting& next = waiting_.front();
    std::vector<int> numbers(next.descriptors.size());
    std::ranges::transform(next.descriptors, numbers.begin(), &Descriptor::number);
    const Status sent = unix_socket::send(socket_, next.bytes, numbers);
    if (!sent && sent.error().value == EAGAIN) return;
  }
  (void)control(EPOLL_CTL_MOD);
}

bool Line::is_backed_up() {
  const Lock held(mutex_);
  return !waiting_.empty();
}

bool Line::all_is_read() {
  int unread = 0;
  return !is_backed_up() && (ioctl(socket_.number(), SIOCOUTQ, &unread) != 0 || unread == 0);
}

void Line::accept_board(const Descriptor& memfd) {
  if (board() != nullptr) return;
  if (Result<Mapping> pages = Mapping::of_shared(memfd, sizeof(Board))) {
    board_pages_ = std::move(*pages);
    board_ = &board_pages_.as<Board>();
  }
}

}  // namespace weft::link::local
