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

Mailbox::Mailbox(Host& host, Owner& owner, Descriptor claim)
    : host_(host),
      owner_(owner),
      resend_(host.timers, [this] { resend(); }),
      socket_(std::move(claim)),
      watch_(host.reactor, [this] { on_readable(); }) {}

bool Mailbox::forward(std::uint32_t lane, const wire::Route& route,
                      std::span<const std::byte> packet) {
  std::vector<std::byte> bytes(sizeof route + packet.size());
  std::memcpy(bytes.data(), &route, sizeof route);
  std::copy(packet.begin(), packet.end(), bytes.begin() + sizeof route);
  const Status sent = unix_socket::send_to(socket_, fabric::lane_name(lane), bytes);
  if (sent || sent.error().value != EAGAIN) return static_cast<bool>(sent);
  if (waiting_.size() < most_waiting)
    waiting_.push_back({lane, host_.reactor.now() + longest_wait, std::move(bytes)});
  if (!resend_.running()) resend_.start(resend_period);
  return true;
}

void Mailbox::resend() {
  const Instant now = host_.reactor.now();
  std::bitset<fabric::lane_count> full;
  std::erase_if(waiting_, [&](const Letter& letter) {
    if (!full[letter.lane]) {
      const Status sent =
          unix_socket::send_to(socket_, fabric::lane_name(letter.lane), letter.bytes);
      full[letter.lane] = !sent && sent.error().value == EAGAIN;
    }
    return !full[letter.lane] || letter.expiry < now;
  });
  if (!waiting_.empty()) resend_.start(resend_period);
}

void Mailbox::on_readable() {
  constexpr int batch = 16;
  std::array<std::byte, largest_letter> letter;
  for (int count = 0; count < batch; ++count) {
    const Result<unix_socket::Received> received = unix_socket::receive(socket_, letter);
    if (!received) return;
    if (!received->descriptors.empty()) {
      owner_.on_newcomer(received->descriptors.front());
    } else if (received->size > sizeof(wire::Route)) {
      wire::Route route;
      std::memcpy(&route, letter.data(), sizeof route);
      owner_.on_forwarded(route, std::span(letter).first(received->size).subspan(sizeof route));
    }
  }
}

}  // namespace weft::link::udp
