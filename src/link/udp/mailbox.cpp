#include "link/udp/mailbox.hpp"

#include <bitset>
#include <cstring>

#include "base/unix_socket.hpp"

namespace weft::link::udp {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_waiting = 2048;
constexpr Duration resend_period = 500us;
// Only a stopped process takes this long, and the packet's sender will try again.
constexpr Duration longest_wait = 1s;
constexpr std::size_t largest_letter = sizeof(wire::Route) + wire::largest_mtu + 128;

}  // namespace

std::vector<std::byte> Mailbox::letter_for(const wire::Route& route,
                                           std::span<const std::byte> packet) {
  std::vector<std::byte> bytes(sizeof route + packet.size());
  std::memcpy(bytes.data(), &route, sizeof route);
  std::copy(packet.begin(), packet.end(), bytes.begin() + sizeof route);
  return bytes;
}

bool Mailbox::read_letters(const Descriptor& socket, Owner& owner) {
  constexpr int batch = 16;
  std::array<std::byte, largest_letter> letter;
  for (int count = 0; count < batch; ++count) {
    const Result<unix_socket::Received> received = unix_socket::receive(socket, letter);
    if (!received) return received.error().value == EAGAIN;
    if (received->size <= sizeof(wire::Route)) return received->size != 0;
    wire::Route route;
    std::memcpy(&route, letter.data(), sizeof route);
    owner.on_forwarded(route, std::span(letter).first(received->size).subspan(sizeof route));
  }
  return true;
}

Mailbox::Mailbox(Host& host, Owner& owner, Descriptor claim)
    : host_(host),
      resend_(host.timers, [this] { resend(); }),
      socket_(std::move(claim)),
      watch_(host.reactor, [this, &owner] { read_letters(socket_, owner); }) {}

bool Mailbox::forward(wire::Slot slot, const wire::Route& route,
                      std::span<const std::byte> packet) {
  std::vector<std::byte> bytes = letter_for(route, packet);
  const Status sent = unix_socket::send_to(socket_, fabric::lane_name(slot), bytes);
  if (sent || sent.error().value != EAGAIN) return static_cast<bool>(sent);
  if (waiting_.size() < most_waiting)
    waiting_.push_back({slot, host_.reactor.now() + longest_wait, std::move(bytes)});
  if (!resend_.running()) resend_.start(resend_period);
  return true;
}

void Mailbox::resend() {
  const Instant now = host_.reactor.now();
  std::bitset<wire::slot_count> full;
  std::erase_if(waiting_, [&](const Letter& letter) {
    auto is_full = full[static_cast<std::size_t>(letter.slot)];
    if (!is_full) {
      const Status sent =
          unix_socket::send_to(socket_, fabric::lane_name(letter.slot), letter.bytes);
      is_full = !sent && sent.error().value == EAGAIN;
    }
    return !is_full || letter.expiry < now;
  });
  if (!waiting_.empty()) resend_.start(resend_period);
}

}  // namespace weft::link::udp
