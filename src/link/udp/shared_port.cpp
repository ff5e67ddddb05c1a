#include "link/udp/shared_port.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/no_cancel.hpp"
#include "base/text.hpp"
#include "base/timers.hpp"
#include "base/unix_socket.hpp"
#include "link/udp/port_holder.hpp"
#include "link/udp/sockets.hpp"

namespace weft::link::udp {
namespace {

using namespace std::chrono_literals;

constexpr Duration patience_with_members = 2s;
// The last member's sockets close a moment after its keeper.
constexpr Duration patience_with_port = 50ms;
constexpr int answer_wait_ms = 100;
constexpr char one_byte = '!';

Result<Descriptor> fill_keeper(Descriptor keeper, const std::string& name) {
  // Once it is connected to itself, nobody else can send to it.
  WEFT_CHECK(unix_socket::connect(keeper, name));
  WEFT_TRY(lanes, open_lanes());
  std::vector<int> numbers;
  numbers.reserve(lanes.size());
  for (const Descriptor& lane : lanes) numbers.push_back(lane.number());
  WEFT_CHECK(unix_socket::send(keeper, unix_socket::bytes_of(one_byte), numbers));
  return keeper;
}

/// EAGAIN if no member answered.
Result<Descriptor> ask_members(std::uint32_t own_lane) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return fail_with_errno();
  WEFT_TRY(near, Descriptor::adopt(ends[0]));
  {
    WEFT_TRY(far, Descriptor::adopt(ends[1]));
    WEFT_TRY(asker, unix_socket::open(SOCK_DGRAM));
    fabric::SlotNames names = fabric::lane_names();
    for (std::uint32_t lane = 1; lane < fabric::lane_count; ++lane) {
      if (lane == own_lane || !unix_socket::connect(asker, names.of(wire::Slot{lane}))) continue;
      (void)unix_socket::send(asker, unix_socket::bytes_of(one_byte), std::array{far.number()});
    }
  }
  pollfd answer{.fd = near.number(), .events = POLLIN};
  poll(&answer, 1, answer_wait_ms);
  std::array<std::byte, 1> byte{};
  Result<unix_socket::Received> received = unix_socket::receive(near, byte);
  if (!received && received.error().value == EMFILE) return fail(EMFILE);
  if (!received || received->descriptors.size() != 1) return fail(EAGAIN);
  return std::move(received->descriptors.front());
}

Result<SharedPort> take_share(Descriptor keeper, std::uint32_t lane) {
  std::array<std::byte, 1> byte{};
  WEFT_TRY(peeked, unix_socket::receive(keeper, byte, MSG_PEEK));
  std::vector<Descriptor>& lanes = peeked.descriptors;
  struct stat status {};
  if (lanes.size() != fabric::lane_count || fstat(lanes[lane].number(), &status) != 0 ||
      status.st_uid != geteuid())
    return fail(EPERM);
  return SharedPort{std::move(keeper), std::move(lanes[lane]),
                    std::move(lanes[fabric::common_lane])};
}

}  // namespace

Result<SharedPort, SharedPort::Obstacle> SharedPort::join(std::uint32_t lane) {
  const NoCancel guard;
  const std::string name = fabric::host_names().of("keeper");
  for (const Instant start = Clock::now();; poll(nullptr, 0, 2)) {
    const Duration waited = Clock::now() - start;
    Result<Descriptor> claimed = unix_socket::claim(SOCK_DGRAM, name);
    const bool first = claimed || claimed.error().value != EADDRINUSE;
    if (const std::optional<PortHolder> holder = first ? std::nullopt : find_port_holder();
        holder && holder->user != geteuid()) {
      return fail(Obstacle{
          text("UDP port 4791 is held by {}, and only one user can share it", holder->describe()),
          true});
    }
    Result<Descriptor> keeper = claimed ? fill_keeper(std::move(*claimed), name)
                                : first ? std::move(claimed)
                                        : ask_members(lane);
    Result<SharedPort> port = keeper ? take_share(std::move(*keeper), lane) : fail(keeper.error());
    if (port) return std::move(*port);

    const int error = port.error().value;
    if (error != EADDRINUSE && error != EAGAIN)
      return fail(Obstacle{"UDP port 4791 cannot be opened: " + errno_text(error), false,
                           port.error().is_shortage() ? port.error() : Errno{EADDRINUSE}});
    if (waited < (first ? patience_with_port : patience_with_members)) continue;
    const std::optional<PortHolder> holder = find_port_holder();
    return fail(Obstacle{
        first ? text("UDP port 4791 is held by {}", holder ? holder->describe() : "another program")
              : "the Weft processes that hold UDP port 4791 are all stopped"});
  }
}

void SharedPort::admit(const Descriptor& newcomer) const {
  // A member can read every lane, so only our own user may be one.
  const Result<ucred> asker = unix_socket::credentials(newcomer);
  if (!asker || asker->uid != geteuid()) return;
  (void)unix_socket::send(newcomer, unix_socket::bytes_of(one_byte), std::array{keeper.number()});
}

}  // namespace weft::link::udp
