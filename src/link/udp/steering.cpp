#include "link/udp/steering.hpp"

#include <linux/filter.h>
#include <poll.h>

#include <map>

#include "base/ip_socket.hpp"
#include "base/no_cancel.hpp"
#include "base/random.hpp"
#include "link/udp/sockets.hpp"
#include "wire/mad.hpp"
#include "wire/packet.hpp"

namespace weft::link::udp {
namespace {

/// It sees the UDP payload. If it returns an index that no socket has, the kernel takes a hash.
using Filter = std::vector<sock_filter>;
using Indices = std::map<std::uint32_t, std::uint32_t>;

sock_filter filter_step(int code, std::uint32_t operand = 0) {
  return {static_cast<std::uint16_t>(code), 0, 0, operand};
}

Filter operator+(Filter first, const Filter& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Runs `steps` if the comparison gives `outcome`, and otherwise what follows them.
Filter only_if(int comparison, std::uint32_t value, bool outcome, const Filter& steps) {
  const auto skip = [&](std::size_t if_so, std::size_t if_not) {
    if (!outcome) std::swap(if_so, if_not);
    return sock_filter{static_cast<std::uint16_t>(BPF_JMP | comparison | BPF_K),
                       static_cast<std::uint8_t>(if_so), static_cast<std::uint8_t>(if_not), value};
  };
  if (steps.size() <= UINT8_MAX) return Filter{skip(0, steps.size())} + steps;
  return Filter{skip(1, 0), filter_step(BPF_JMP | BPF_JA, steps.size())} + steps;
}

template <class Value>
Filter if_equal(Value value, const Filter& steps) {
  return only_if(BPF_JEQ, static_cast<std::uint32_t>(value), true, steps);
}

/// A binary search. A slot that nobody has goes to a neighbour, who turns its packets down.
Filter find_slot(Indices::const_iterator first, std::size_t count) {
  if (count == 1) return {filter_step(BPF_RET | BPF_K, first->second)};
  const auto middle = std::next(first, static_cast<long>(count / 2));
  return only_if(BPF_JGE, middle->first, false, find_slot(first, count / 2)) +
         find_slot(middle, count - count / 2);
}

/// A request for any other port goes to a socket at random, so its retry may find one that is read.
Filter find_port(const Seating& seating, const Indices& by_slot) {
  constexpr std::size_t most_ports = 256;
  Indices by_port;
  for (const Seating::Listener& listener : seating.listeners) {
    const auto seat = by_slot.find(static_cast<std::uint32_t>(listener.slot));
    if (seat != by_slot.end() && by_port.size() < most_ports) by_port[listener.port] = seat->second;
  }
  Filter steps;
  for (const auto& [port, index] : by_port)
    steps = std::move(steps) + if_equal(port, {filter_step(BPF_RET | BPF_K, index)});
  return steps + Filter{filter_step(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_RANDOM),
                        filter_step(BPF_ALU | BPF_MOD | BPF_K, seating.seats.size()),
                        filter_step(BPF_RET | BPF_A)};
}

Filter filter_for(const Seating& seating, const Indices& by_slot) {
  constexpr std::uint32_t mad = wire::bth_size + 8;
  constexpr std::uint32_t first_id = mad + 24;
  constexpr std::uint32_t service_port = first_id + 14;
  const auto word_at = [](std::uint32_t at) { return filter_step(BPF_LD | BPF_W | BPF_ABS, at); };
  const auto half_at = [](std::uint32_t at) { return filter_step(BPF_LD | BPF_H | BPF_ABS, at); };
  const auto skip = [](std::size_t count) { return filter_step(BPF_JMP | BPF_JA, count); };
  const sock_filter low_24_bits = filter_step(BPF_ALU | BPF_AND | BPF_K, wire::mask24);

  const Filter by_port = Filter{half_at(service_port)} + find_port(seating, by_slot);
  const Filter if_request = if_equal(wire::CmKind::request, by_port);
  // Unless it is a request, this leaves the slot of the receiver's id.
  const Filter management =
      Filter{half_at(mad + 16)} +
      if_equal(wire::CmKind::lookup_request, {skip(if_request.size() - by_port.size())}) +
      if_request + if_equal(wire::CmKind::lookup_reply, {word_at(first_id), skip(1)}) +
      Filter{word_at(first_id + 4),
             filter_step(BPF_ALU | BPF_RSH | BPF_K, wire::bits_below_slot_in_id)};
  return Filter{word_at(4), low_24_bits} +
         if_equal(sounding_qpn.value, {word_at(8), low_24_bits, filter_step(BPF_RET | BPF_A)}) +
         if_equal(wire::management_qpn.value, management + Filter{skip(1)}) +
         Filter{filter_step(BPF_ALU | BPF_RSH | BPF_K, std::countr_zero(wire::qps_per_slot))} +
         find_slot(by_slot.begin(), by_slot.size());
}

class Sounder {
 public:
  Sounder(const Descriptor& socket, SendingSocket from, Receiver& receiver,
          const std::function<void(const Receiver::Arrival&)>& keep)
      : socket_(socket), from_(std::move(from)), receiver_(receiver), keep_(keep) {}

  bool send(std::uint32_t index) const {
    const wire::Run run{.service = wire::Service::ud,
                        .operation = wire::Operation::send,
                        .flags = wire::Run::first | wire::Run::last,
                        .dest_qp = sounding_qpn,
                        .psn = {index},
                        .qkey = token_};
    const wire::PacketLayout layout(run);
    std::array<std::byte, 32> bytes{};
    const std::span packet = std::span(bytes).first(layout.size());
    const IpAddress here = loopback_address(AF_INET);
    layout.write(packet.data(), run);
    wire::seal({here, here, from_.port}, packet);
    return static_cast<bool>(ip_socket::send_to(from_.socket, {here, wire::roce_port}, packet));
  }

  /// The first of our soundings that the socket holds.
  std::optional<std::uint32_t> listen() {
    constexpr int most_datagrams = 8192;
    std::optional<std::uint32_t> heard;
    for (int count = 0; count < most_datagrams && receiver_.read(socket_); ++count) {
      while (!receiver_.empty()) {
        const Receiver::Arrival arrival = receiver_.next();
        const auto packet = wire::parse_packet(arrival.packet);
        if (!packet || packet->run.dest_qp != sounding_qpn) {
          keep_(arrival);
        } else if (packet->run.qkey == token_ && !heard) {
          heard = packet->run.psn.value;
        }
      }
    }
    return heard;
  }

 private:
  const Descriptor& socket_;
  SendingSocket from_;
  Receiver& receiver_;
  const std::function<void(const Receiver::Arrival&)>& keep_;
  std::uint32_t token_ = Random().next();
};

}  // namespace

void steer(const Descriptor& socket, const Seating& seating) {
  Indices by_slot;
  for (const Seating::Seat& seat : seating.seats) {
    for (const wire::Slot slot : seat.slots) by_slot[static_cast<std::uint32_t>(slot)] = seat.index;
  }
  if (by_slot.empty()) return;
  Filter filter = filter_for(seating, by_slot);
  ip_socket::set(socket, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF,
                 sock_fprog{static_cast<unsigned short>(filter.size()), filter.data()});
}

// All soundings for indices that do not exist hash to one socket, which may be this one.
Result<std::uint32_t> sound_out(const Descriptor& socket, std::uint32_t guess, Receiver& receiver,
                                const std::function<void(const Receiver::Arrival&)>& keep) {
  WEFT_TRY(from, open_sending_socket(AF_INET, false));
  Sounder sounder(socket, std::move(from), receiver, keep);
  if (!sounder.send(wire::mask24) || !sounder.send(guess)) return fail(ENODATA);
  if (sounder.listen() == guess) return guess;
  for (std::uint32_t index = 0; index < wire::slot_count && sounder.send(index); ++index) {
    if (const auto heard = sounder.listen(); heard && *heard != wire::mask24) return *heard;
  }
  // Loopback delivers within the call, unless the kernel is busy or hands packets to another core.
  constexpr int late_ms = 5;
  const NoCancel guard;
  pollfd late{.fd = socket.number(), .events = POLLIN};
  poll(&late, 1, late_ms);
  if (const auto heard = sounder.listen(); heard && *heard != wire::mask24) return *heard;
  return fail(ENODATA);
}

}  // namespace weft::link::udp
