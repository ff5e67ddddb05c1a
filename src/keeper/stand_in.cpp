#include "keeper/stand_in.hpp"

#include <linux/sock_diag.h>

#include "base/ip_socket.hpp"
#include "base/unix_socket.hpp"
#include "link/udp/port.hpp"

namespace weft::keeper {
namespace {

using link::udp::Mailbox;
using link::udp::Receiver;

// 82 ms, which is also the most that the peer loses when the program resumes.
constexpr std::uint8_t rnr_timer = 26;
constexpr int batch = 256;

bool is_crowded(const Descriptor& socket) {
  std::array<std::uint32_t, SK_MEMINFO_VARS> memory{};
  socklen_t size = sizeof memory;
  return getsockopt(socket.number(), SOL_SOCKET, SO_MEMINFO, memory.data(), &size) == 0 &&
         memory[SK_MEMINFO_RMEM_ALLOC] > memory[SK_MEMINFO_RCVBUF] / 2;
}

std::vector<std::byte> letter_of(const Receiver::Arrival& arrival) {
  return Mailbox::letter_for(link::udp::route_of(arrival.envelope), arrival.packet);
}

}  // namespace

// From now on each peek goes on where the last one ended. The program never peeks.
StandIn::StandIn(const link::udp::SharedPort& port, const Descriptor& line)
    : port_(port), line_(line) {
  ip_socket::set(port_.socket, SOL_SOCKET, SO_PEEK_OFF, 0);
}

bool StandIn::answer(const Accounts& accounts) {
  for (int count = 0; count < batch; ++count) {
    if (!receiver_.read(port_.socket, MSG_PEEK)) {
      make_room();
      return true;
    }
    while (!receiver_.empty()) on_packet(receiver_.next(), accounts);
  }
  return false;
}

std::optional<wire::Run> StandIn::check(const Receiver::Arrival& arrival) {
  const Result<wire::Packet, wire::PacketError> packet = wire::parse_packet(arrival.packet);
  if (!packet || !checker_.accepts(arrival.envelope, arrival.packet)) return std::nullopt;
  return packet->run;
}

void StandIn::on_packet(const Receiver::Arrival& arrival, const Accounts& accounts) {
  const std::optional<wire::Run> run = check(arrival);
  if (!run) return;
  const std::vector<wire::Slot>& slots = port_.seat.slots;
  if (const wire::Slot slot = run->dest_qp.slot();
      slot != wire::Slot{0} && std::find(slots.begin(), slots.end(), slot) == slots.end()) {
    // Its process has lost its seat, and would not find out otherwise.
    if (const Result<Descriptor> socket = unix_socket::open(SOCK_DGRAM))
      (void)unix_socket::send_to(*socket, fabric::lane_name(slot), letter_of(arrival));
    return;
  }
  const auto found = accounts.queue_pairs.find(run->dest_qp.value);
  if (found == accounts.queue_pairs.end()) return;
  const auto& [terms, progress, owes_ack] = found->second;
  if (arrival.envelope.source != terms.to.address ||
      arrival.envelope.destination != terms.to.source)
    return;
  const Reply reply = reply_to(*run, found->second);
  if (reply.ack) mouth_.respond(terms, wire::ack_without_credits, *reply.ack, progress.msn);
  if (reply.not_ready) {
    mouth_.respond(terms, wire::Syndrome::receiver_not_ready(rnr_timer), *reply.not_ready,
                   progress.msn);
  }
}

// A full socket would hide the peers' next attempts. Reliable requests will come again, and the
// rest goes to the program while the line has room.
void StandIn::make_room() {
  while (is_crowded(port_.socket) && receiver_.read(port_.socket)) {
    while (!receiver_.empty()) {
      const Receiver::Arrival arrival = receiver_.next();
      const std::optional<wire::Run> run = check(arrival);
      if (run && (!wire::is_reliable(run->service) || wire::is_response(run->operation)))
        (void)unix_socket::send(line_, letter_of(arrival));
    }
  }
}

}  // namespace weft::keeper
