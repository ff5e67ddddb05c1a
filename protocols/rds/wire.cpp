#include "weft/rds/wire.hpp"

#include <algorithm>

#include "weft/plumbing/byte_order.hpp"

namespace weft::rds {
namespace {

using plumbing::Field;

using Sequence = Field<std::uint64_t, 0>;
using Ack = Field<std::uint64_t, 8>;
using Length = Field<std::uint32_t, 16>;
using SourcePort = Field<Port, 20>;
using DestinationPort = Field<Port, 22>;
using Flags = Field<std::uint8_t, 24>;
using ReturnedCredits = Field<std::uint8_t, 25>;
using Checksum = Field<std::uint16_t, 30>;

// These follow a hello's two addresses. Its acknowledgement, at 8, is only a short cut, and is
// wrong for a peer that has restarted; like Linux we leave it 0.
using Version = Field<std::uint16_t, 0>;
using MinorVersions = Field<std::uint16_t, 2>;
using TypeOfService = Field<std::uint8_t, 4>;
using FirstCredits = Field<std::uint32_t, 16>;
constexpr std::size_t hello_fields = 20;
/// A 64-bit Linux insists on its structure's padding.
constexpr std::size_t hello_padding = 4;
constexpr std::uint16_t minor_0 = 1;
constexpr std::uint16_t minor_1 = 2;
constexpr std::uint16_t version_4_1 = 0x0401;

/// RFC 1071. It is 0 over a header that holds the right one.
std::uint16_t checksum_of(Bytes header) {
  std::uint32_t sum = 0;
  for (std::size_t at = 0; at < Header::size; at += 2) {
    sum += Field<std::uint16_t, 0>::get(header.subspan(at));
  }
  while (sum > 0xFFFF) sum = (sum & 0xFFFF) + (sum >> 16);
  return static_cast<std::uint16_t>(~sum);
}

}  // namespace

void encode(const Header& header, std::span<std::byte, Header::size> out) {
  std::ranges::fill(out, std::byte{});
  Sequence::set(out, header.sequence);
  Ack::set(out, header.ack);
  Length::set(out, header.length);
  SourcePort::set(out, header.source);
  DestinationPort::set(out, header.destination);
  Flags::set(out, header.flags);
  ReturnedCredits::set(out, header.credits);
  Checksum::set(out, checksum_of(out));
}

Result<Header> parse_header(Bytes packet) {
  if (packet.size() < Header::size) return fail("RDS", EPROTO, "a packet has no whole header");
  if (Checksum::get(packet) != 0 && checksum_of(packet) != 0) {
    return fail("RDS", EPROTO, "a header has the wrong checksum");
  }
  return Header{.sequence = Sequence::get(packet),
                .ack = Ack::get(packet),
                .length = Length::get(packet),
                .source = SourcePort::get(packet),
                .destination = DestinationPort::get(packet),
                .flags = Flags::get(packet),
                .credits = ReturnedCredits::get(packet)};
}

bool CongestionMap::is_empty() const {
  return std::ranges::all_of(bytes_, [](std::byte each) { return each == std::byte{}; });
}

Status CongestionMap::assign(Bytes received) {
  if (received.size() != size) return fail("RDS", EPROTO, "a congestion map has the wrong length");
  std::ranges::copy(received, bytes_.begin());
  return {};
}

std::vector<std::byte> encode(const Hello& hello) {
  const std::size_t addresses = hello.source.size() + hello.destination.size();
  std::vector<std::byte> out(addresses + hello_fields + hello_padding);
  std::ranges::copy(hello.destination, std::ranges::copy(hello.source, out.begin()).out);
  const auto fields = std::span(out).subspan(addresses);
  Version::set(fields, hello.version);
  MinorVersions::set(fields, minor_0 | minor_1);
  FirstCredits::set(fields, hello.credits);
  return out;
}

Result<Hello> parse_hello(Bytes private_data, std::size_t address_size) {
  if (private_data.size() < 2 * address_size + hello_fields) {
    return fail("RDS", EPROTO, "the private data is too short");
  }
  const Bytes source = private_data.first(address_size);
  const Bytes destination = private_data.subspan(address_size, address_size);
  const Bytes fields = private_data.subspan(2 * address_size);
  std::uint16_t version = Version::get(fields);
  if (version >> 8 == version_4_1 >> 8 && (MinorVersions::get(fields) & minor_1) != 0) {
    version = version_4_1;
  } else if (version != Hello::usual_version) {
    return fail("RDS", EPROTONOSUPPORT, "the peer has neither version 3.1 nor 4.1");
  }
  if (TypeOfService::get(fields) != 0) {
    return fail("RDS", EPROTONOSUPPORT, "the peer asks for a type of service");
  }
  return Hello{.source = {source.begin(), source.end()},
               .destination = {destination.begin(), destination.end()},
               .version = version,
               .credits = FirstCredits::get(fields)};
}

}  // namespace weft::rds
