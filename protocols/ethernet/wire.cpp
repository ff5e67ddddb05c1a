#include "protocols/ethernet/wire.hpp"

#include "weft/plumbing/byte_order.hpp"

namespace weft::ethernet {
namespace {

using plumbing::Field;

using Magic = Field<std::uint64_t, 0>;
using Mtu = Field<std::uint16_t, 8>;
using ListeningPort = Field<std::uint16_t, 10>;
/// "WeftEth1". Another version gets another name.
constexpr std::uint64_t magic = 0x5765'6674'4574'6831;

using Granted = Field<std::uint32_t, 0>;

// Each address with the two bytes after it.
using Destination = Field<std::uint64_t, 0>;
using Source = Field<std::uint64_t, 6>;
constexpr std::size_t frame_header = 14;

}  // namespace

std::array<std::byte, 12> encode(const Hello& hello) {
  std::array<std::byte, 12> out{};
  Magic::set(out, magic);
  Mtu::set(out, hello.mtu);
  ListeningPort::set(out, hello.port);
  return out;
}

Result<Hello> parse_hello(Bytes private_data) {
  if (private_data.size() < encode(Hello{}).size() || Magic::get(private_data) != magic) {
    return fail("hello", EPROTO, "the peer is not weft ether, or is another version");
  }
  return Hello{Mtu::get(private_data), ListeningPort::get(private_data)};
}

std::array<std::byte, 4> encode(Grant grant) {
  std::array<std::byte, 4> out{};
  Granted::set(out, grant.frames);
  return out;
}

Result<Frame> parse_frame(Bytes frame) {
  if (frame.size() < frame_header) return fail("receive", EPROTO, "a frame has no whole header");
  return Frame{Mac{Destination::get(frame) >> 16}, Mac{Source::get(frame) >> 16}};
}

Result<std::variant<Frame, Grant>> parse_message(Bytes message) {
  if (message.size() == encode(Grant{}).size()) return {Grant{Granted::get(message)}};
  WEFT_TRY(frame, parse_frame(message));
  return {frame};
}

}  // namespace weft::ethernet
