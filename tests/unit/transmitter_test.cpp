// What the sending socket adopts from a run of datagrams never shows in those that differ.
#include "link/udp/transmitter.hpp"

#include <gtest/gtest.h>
#include <poll.h>

#include "base/ip_socket.hpp"
#include "harness/bytes.hpp"
#include "link/udp/receiver.hpp"

namespace weft::test {
namespace {

using namespace link::udp;

IpAddress loopback(std::uint8_t last) {
  return IpAddress::from_v4(std::array<std::uint8_t, 4>{127, 0, 0, last}.data());
}

TEST(Transmitters, GiveEachDatagramItsOwnSourceHeaderAndSegments) {
  const Descriptor sink = std::move(*ip_socket::open(AF_INET, SOCK_DGRAM));
  ASSERT_TRUE(ip_socket::bind(sink, {loopback(1)}));
  report_ip_headers(sink);
  const int default_hops = *ip_socket::get(sink, IPPROTO_IP, IP_TTL);
  Transmitter transmitter(std::move(*open_sending_socket({loopback(1)}, false)),
                          ip_socket::local_address(sink)->port);
  Receiver receiver(1);
  Dice dice(1);
  Bytes bytes(200);
  for (int round = 0; round < 60; ++round) {
    const std::uint16_t size = 50 + 50 * dice.below(2);
    const std::uint16_t segments = transmitter.socket().segments ? 1 + dice.below(2) : 1;
    const Destination to{.source = loopback(dice.below(4) == 0 ? 2 : 1),
                         .address = loopback(1),
                         .traffic_class = 0x20 * dice.below(3),
                         .hop_limit = 9 * dice.below(3)};
    const Batch batch{to, bytes.data(), std::size_t{size} * segments, size, segments};
    for (int count = dice.below(2) == 0 ? 1 : 40; count > 0; --count) {
      ASSERT_TRUE(transmitter.send({&batch, 1}));
      for (int segment = 0; segment < segments; ++segment) {
        pollfd entry{.fd = sink.number(), .events = POLLIN};
        ASSERT_EQ(poll(&entry, 1, 60'000), 1);
        ASSERT_TRUE(receiver.read(sink));
        const Receiver::Arrival arrival = receiver.next();
        ASSERT_EQ(arrival.packet.size(), size);
        ASSERT_EQ(arrival.envelope.source, to.source);
        ASSERT_EQ(arrival.envelope.traffic_class, to.traffic_class);
        ASSERT_EQ(arrival.envelope.hop_limit, to.hop_limit == 0 ? default_hops : to.hop_limit);
      }
    }
  }
}

}  // namespace
}  // namespace weft::test
