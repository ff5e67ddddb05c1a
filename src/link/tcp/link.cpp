#include "link/tcp/link.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/kernel.hpp"
#include "base/no_cancel.hpp"
#include "link/tcp/connection.hpp"
#include "link/tcp/sockets.hpp"

namespace weft::link::tcp {
namespace {

using Intake = transport::iwarp::Stream::Intake;

constexpr std::uint32_t streak_of_a_favourite = 8;
constexpr std::uint32_t looks_per_look_at_all = 4;

}  // namespace

Link::Link(Host& host, Farewells& farewells, std::uint32_t caller)
    : host_(host), farewells_(farewells), watch_(host.reactor, caller) {}

Status Link::open() {
  if (epoll_) return {};
  workspace_ = std::make_unique<transport::iwarp::Workspace>();
  WEFT_TRY(epoll, Descriptor::adopt(kernel::epoll_create1(EPOLL_CLOEXEC)));
  WEFT_CHECK(watch_.start(epoll));
  epoll_ = std::move(epoll);
  return {};
}

Result<std::unique_ptr<transport::iwarp::Stream>> Link::adopt(Descriptor socket) {
  auto connection = std::make_unique<Connection>(*this, std::move(socket));
  WEFT_CHECK(connection->enrol());
  return {std::move(connection)};
}

void Link::announce(Attention attention) {
  attention_ = attention;
  if (!epoll_) return;
  // The program is about to sleep, or the progress thread is.
  if (attention == Attention::asleep && give_turns(Taker::program) != 0) host_.agenda.run_all();
  adjust();
}

void Link::adjust() {
  if (attention_ == Attention::polling) {
    watch_.stop();
  } else if (!watch_.start(epoll_)) {
    host_.on_backlog();
  }
}

std::size_t Link::take_in_now(Taker taker) {
  std::size_t count = give_turns(taker);
  bool one_sided = false;
  if (favourite_ != nullptr && awaiting_room_ == 0 &&
      (connections_.size() == 1 || (taker == Taker::program && streak_ >= streak_of_a_favourite &&
                                    ++looks_ % looks_per_look_at_all != 0))) {
    count += read(*favourite_, one_sided);
  } else {
    // Serving one connection can close it, but destroys none.
    std::array<epoll_event, 16> events{};
    const long ready = kernel::epoll_wait(epoll_.number(), events.data(), events.size(), 0);
    for (long index = 0; index < ready; ++index) {
      Connection& connection = *static_cast<Connection*>(events[index].data.ptr);
      const std::uint32_t happened = events[index].events;
      if (happened != EPOLLOUT) count += read(connection, one_sided);
      if ((happened & EPOLLOUT) != 0 && connection.on_writable()) ++count;
    }
  }
  if (count != 0) host_.agenda.run_all();
  if (one_sided && taker == Taker::progress_thread) host_.neglected = true;
  if (count == 0) return 0;
  return std::exchange(moved_, 0) >= transport::bulk_bytes ? long_look : count;
}

void Link::catch_up() {
  // A look reads up to 1 MiB from each of 16 connections. Only an endless stream is cut short.
  for (std::size_t looks = 8 + connections_.size() / 16; looks > 0; --looks) {
    streak_ = 0;
    if (take_in(Taker::program) == 0) return;
  }
}

std::size_t Link::give_turns(Taker taker) {
  if (bursts_.under_way()) bursts_.end(host_.reactor.now(), taker == Taker::program);
  bursts_.interrupt();
  if (turns_.empty()) return 0;
  turns_.run_all();
  return 1;
}

std::size_t Link::read(Connection& connection, bool& one_sided) {
  const Intake intake = connection.on_readable();
  if (intake == Intake::nothing) return 0;
  one_sided = one_sided || intake == Intake::one_sided;
  if (connection.socket())
    streak_ = std::exchange(favourite_, &connection) == &connection ? streak_ + 1 : 0;
  return 1;
}

bool Link::hurry() {
  give_turns(Taker::program);
  return std::ranges::any_of(connections_, [](const Connection* connection) {
    return has_output_under_way(connection->socket());
  });
}

}  // namespace weft::link::tcp
