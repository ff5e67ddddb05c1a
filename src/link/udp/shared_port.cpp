#include "link/udp/shared_port.hpp"

#include <poll.h>
#include <unistd.h>

#include "base/no_cancel.hpp"
#include "base/text.hpp"
#include "base/unix_socket.hpp"
#include "fabric/lanes.hpp"
#include "link/udp/port_holder.hpp"
#include "link/udp/sockets.hpp"

namespace weft::link::udp {
namespace {

using namespace std::chrono_literals;

constexpr int patience_with_a_turn_ms = 1000;
constexpr Duration patience_with_all_turns = 30s;
// The socket of a process that was killed may close a moment after its door.
constexpr Duration patience_with_port = 50ms;

std::string turn_name() { return fabric::host_names().of("turn"); }

bool is_our_users(const Descriptor& line) {
  const Result<ucred> other = unix_socket::credentials(line);
  return other && other->uid == geteuid();
}

SharedPort::Obstacle describe_holder() {
  const std::optional<PortHolder> holder = find_port_holder();
  return {text("UDP port 4791 is held by {}", holder ? holder->describe() : "another program")};
}

}  // namespace

Result<Turn> Turn::try_to_take() {
  WEFT_TRY(claim, unix_socket::listen(turn_name()));
  return Turn{std::move(claim)};
}

Turn Turn::await() {
  const NoCancel guard;
  for (const Instant give_up = Clock::now() + patience_with_all_turns; Clock::now() < give_up;) {
    Result<Turn> turn = try_to_take();
    if (turn) return std::move(*turn);
    const Result<Descriptor> line = unix_socket::open(SOCK_SEQPACKET);
    if (turn.error().value != EADDRINUSE || !line) break;
    // The line is never accepted, and hangs up when the turn ends.
    const bool queued = static_cast<bool>(unix_socket::connect(*line, turn_name()));
    pollfd end{.fd = queued ? line->number() : -1};
    if (poll(&end, 1, queued ? patience_with_a_turn_ms : 1) == 0 && queued) break;
  }
  return {};
}

Result<Descriptor, SharedPort::Obstacle> SharedPort::bind(const Seating& seated,
                                                          const Turn& /*held*/) {
  const NoCancel guard;
  const bool first = seated.seats.empty();
  for (const Instant give_up = Clock::now() + patience_with_port;; poll(nullptr, 0, 2)) {
    Result<Descriptor> socket = open_shared_socket(first);
    if (socket) return std::move(*socket);
    const Errno error = socket.error();
    if (error.value != EADDRINUSE) {
      return fail(Obstacle{"UDP port 4791 cannot be opened: " + errno_text(error.value), false,
                           error.is_shortage() ? error : Errno{EADDRINUSE}});
    }
    if (!first)
      return fail(
          Obstacle{describe_holder().description + ", and only one user can share it", true});
    if (Clock::now() >= give_up) return fail(describe_holder());
  }
}

Status SharedPort::sit(Seating::Seat wanted, const Turn& /*held*/) {
  if (door && wanted == seat) return {};
  WEFT_TRY(claim, unix_socket::listen(wanted.name()));
  door = std::move(claim);
  seat = std::move(wanted);
  return {};
}

// A caller sends during its own turn, so its message is here by now.
std::vector<Descriptor> SharedPort::collect_vacant(const Turn& /*held*/) const {
  std::vector<Descriptor> vacant;
  for (std::uint32_t count = 0; count < wire::slot_count; ++count) {
    const Result<Descriptor> line = unix_socket::accept(door);
    if (!line) break;
    std::array<std::byte, 1> byte{};
    Result<unix_socket::Received> received =
        is_our_users(*line) ? unix_socket::receive(*line, byte) : fail(EPERM);
    if (received && !received->descriptors.empty())
      vacant.push_back(std::move(received->descriptors.front()));
  }
  return vacant;
}

void SharedPort::leave(const Turn& held) {
  std::vector<Descriptor> vacant = collect_vacant(held);
  door = {};
  const Result<Seating> seated = Seating::read();
  // Their indices are not known, so they may be anywhere.
  for (Descriptor& each : vacant) vacate(std::move(each), 0, seated ? *seated : Seating{});
  vacate(std::move(socket), seat.index, seated ? *seated : Seating{});
}

bool call_on(const Seating::Seat& seat, const Descriptor& vacant) {
  const Result<Descriptor> line = unix_socket::open(SOCK_SEQPACKET);
  // Whoever has one of the sockets can steer everything to it.
  if (!line || !unix_socket::connect(*line, seat.name()) || !is_our_users(*line)) return false;
  return !vacant ||
         unix_socket::send(*line, unix_socket::bytes_of('!'), std::array{vacant.number()});
}

void vacate(Descriptor socket, std::uint32_t index, const Seating& seated) {
  for (std::size_t count = seated.seats.size(); count != 0; --count) {
    const Seating::Seat& last = seated.seats[count - 1];
    if (last.index <= index || call_on(last, socket)) return;
  }
}

}  // namespace weft::link::udp
