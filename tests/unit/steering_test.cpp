// The filter that steers packets, as the kernel runs it on a port of loopback.
#include "link/udp/steering.hpp"

#include <gtest/gtest.h>
#include <poll.h>

#include "base/ip_socket.hpp"
#include "wire/mad.hpp"
#include "wire/packet.hpp"

namespace weft::test {
namespace {

/// With 300 seats, parts of the filter are too long for a conditional jump.
class Steering : public testing::TestWithParam<std::uint32_t> {
 protected:
  static wire::Slot slot_at(std::uint32_t index) { return wire::Slot{1 + index * 577 % 1022}; }
  static std::uint16_t port_at(std::uint32_t index) { return 7000 + index; }

  void SetUp() override {
    link::udp::Seating seating;
    for (std::uint32_t index = 0; index < GetParam(); ++index) {
      Descriptor socket = std::move(*ip_socket::open(AF_INET, SOCK_DGRAM));
      ASSERT_TRUE(ip_socket::set(socket, SOL_SOCKET, SO_REUSEPORT, 1));
      ASSERT_TRUE(ip_socket::bind(socket, address_));
      address_ = *ip_socket::local_address(socket);
      sockets_.push_back(std::move(socket));
      seating.seats.push_back({index, {slot_at(index)}});
      if (index < listeners) seating.listeners.push_back({port_at(index), slot_at(index)});
    }
    link::udp::steer(sockets_.front(), seating);
  }

  bool reaches(std::uint32_t index, const wire::Run& run, std::span<const std::byte> payload = {}) {
    const wire::PacketLayout layout(run);
    std::vector<std::byte> packet(layout.size());
    std::copy(payload.begin(), payload.end(), &packet[layout.payload_offset()]);
    layout.write(packet.data(), run);
    pollfd arrival{.fd = sockets_[index].number(), .events = POLLIN};
    return ip_socket::send_to(sender_, address_, packet) && poll(&arrival, 1, 10'000) == 1 &&
           recv(arrival.fd, packet.data(), packet.size(), 0) == std::ssize(packet);
  }
  bool reaches(std::uint32_t index, const wire::CmMessage& message) {
    return reaches(index, wire::management_run, wire::encode(message));
  }

  static constexpr std::uint32_t listeners = 200;

 private:
  SocketAddress address_{loopback_address(AF_INET)};
  Descriptor sender_ = std::move(*ip_socket::open(AF_INET, SOCK_DGRAM));
  std::vector<Descriptor> sockets_;
};

TEST_P(Steering, GivesEachKindOfPacketToItsProcess) {
  using enum wire::CmKind;
  for (std::uint32_t index = 0; index < GetParam(); ++index) {
    SCOPED_TRACE(index);
    const std::uint32_t id = static_cast<std::uint32_t>(slot_at(index))
                             << wire::bits_below_slot_in_id;
    ASSERT_TRUE(reaches(index, wire::Run{.dest_qp = wire::Qpn::in(slot_at(index), 16'383)}));
    ASSERT_TRUE(reaches(index, wire::Run{.dest_qp = link::udp::sounding_qpn, .psn = {index}}));
    for (const wire::CmKind kind : {reply, disconnect_request, lookup_reply})
      ASSERT_TRUE(reaches(index, wire::CmMessage{.kind = kind, .receiver_id = id}));
    if (index >= listeners) continue;
    for (const wire::CmKind kind : {request, lookup_request})
      ASSERT_TRUE(reaches(index, wire::CmMessage{.kind = kind, .service_id = port_at(index)}));
  }
}

INSTANTIATE_TEST_SUITE_P(Seats, Steering, testing::Values(1, 3, 300));

}  // namespace
}  // namespace weft::test
