// Any bytes may arrive on UDP 4791. What parses must lie within them, and survive writing and
// parsing again. The ICRC check must take any bytes too, and accept whatever was sealed.
// Links: src/wire/packet.cpp src/wire/crc32.cpp src/wire/icrc.cpp src/wire/grh.cpp
// Links: src/base/ip_address.cpp src/base/text.cpp src/base/ordered_copy.cpp
#include <algorithm>
#include <cassert>
#include <cstdint>
#include <vector>

#include "wire/icrc.hpp"
#include "wire/packet.hpp"

namespace weft::wire {
namespace {

using Bytes = std::vector<std::byte>;

Bytes written(const Packet& packet) {
  const PacketLayout layout(packet.run);
  Bytes bytes(layout.size());
  layout.write(bytes.data(), packet.run);
  std::copy_n(packet.payload, packet.run.length, &bytes[layout.payload_offset()]);
  return bytes;
}

void check_round_trip(std::span<const std::byte> bytes) {
  const auto packet = parse_packet(bytes);
  if (!packet) return;
  assert(packet->payload >= bytes.data() + bth_size);
  assert(packet->payload + packet->run.length + icrc_size <= bytes.data() + bytes.size());
  const Bytes copy = written(*packet);
  assert(copy.size() == bytes.size() && copy.front() == bytes.front());
  const auto again = parse_packet(copy);
  assert(again && written(*again) == copy);
  assert(again->run.flags == packet->run.flags && again->run.length == packet->run.length);
}

void check_icrc(std::span<const std::byte> bytes, int family) {
  static IcrcChecker checker;  // kept, so that its cache meets every length
  const Envelope seen{loopback_address(family), loopback_address(family), roce_port};
  const bool accepted = checker.accepts(seen, bytes);
  if (bytes.size() < bth_size + icrc_size || bytes.size() % 4 != 0) {
    assert(!accepted);
    return;
  }
  // The receiver cannot see the identification, which here is whatever the input ends with.
  Envelope sent = seen;
  sent.identification =
      std::to_integer<int>(bytes.end()[-2]) << 8 | std::to_integer<int>(bytes.back());
  Bytes sealed(bytes.begin(), bytes.end());
  seal(sent, sealed);
  assert(checker.accepts(seen, sealed));
  if (family == AF_INET6) {
    assert(accepted == std::ranges::equal(sealed, bytes));
    sealed.front() ^= std::byte{1};
    assert(!checker.accepts(seen, sealed));
  }
}

}  // namespace
}  // namespace weft::wire

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto bytes = std::as_bytes(std::span(data, size));
  weft::wire::check_round_trip(bytes);
  for (const int family : {AF_INET, AF_INET6}) weft::wire::check_icrc(bytes, family);
  return 0;
}
