#include "weft/sdp/wire.hpp"

#include "weft/plumbing/byte_order.hpp"

namespace weft::sdp {
namespace {

using plumbing::Field;

namespace base {
using Id = Field<std::uint8_t, 0>;
using Flags = Field<std::uint8_t, 1>;
using Buffers = Field<std::uint16_t, 2>;
using Size = Field<std::uint32_t, 4>;
using Sequence = Field<std::uint32_t, 8>;
using Acknowledged = Field<std::uint32_t, 12>;
}  // namespace base

namespace transfer {
using Length = Field<std::uint32_t, 16>;
using Key = Field<std::uint32_t, 20>;
using Address = Field<std::uint64_t, 24>;
}  // namespace transfer

namespace greeting {
using Version = Field<std::uint8_t, 16>;
using HelloIpVersion = Field<std::uint8_t, 17>;
using MaxAdverts = Field<std::uint8_t, 19>;
using AckOwnSize = Field<std::uint32_t, 20>;
using HelloWantedSize = Field<std::uint32_t, 20>;
using HelloOwnSize = Field<std::uint32_t, 24>;
constexpr std::uint8_t version = 0x22;
}  // namespace greeting

template <std::size_t Size>
std::array<std::byte, Size> begin_greeting(Mid mid, Greeting own) {
  std::array<std::byte, Size> out{};
  encode_headers({.mid = mid, .flow = {.buffers = own.buffers}}, out);
  greeting::Version::set(out, greeting::version);
  greeting::MaxAdverts::set(out, 1);
  return out;
}

Status check_payload(const Message& message) {
  switch (message.mid) {
    case Mid::data:
      return {};
    case Mid::source_available:
      if (message.length <= message.payload.size()) return violation("SrcAvail offers nothing");
      if (message.address + message.length < message.address) {
        return violation("the memory of a SrcAvail wraps around");
      }
      return {};
    case Mid::disconnect:
    case Mid::abort:
    case Mid::send_small:
    case Mid::read_complete:
      if (!message.payload.empty()) return violation("a control message has a payload");
      return {};
    case Mid::hello:
    case Mid::hello_ack:
      break;
  }
  return violation("a message is of a kind that Weft does not take");
}

}  // namespace

std::size_t headers_size(Mid mid) {
  if (mid == Mid::source_available) return transfer::Address::end;
  return mid == Mid::read_complete ? transfer::Length::end : header_size;
}

void encode_headers(const Message& message, std::span<std::byte> out) {
  base::Id::set(out, static_cast<std::uint8_t>(message.mid));
  base::Flags::set(out, 0);
  base::Buffers::set(out, message.flow.buffers);
  base::Size::set(out, out.size());
  base::Sequence::set(out, message.flow.sequence);
  base::Acknowledged::set(out, message.flow.acknowledged);
  if (headers_size(message.mid) > header_size) transfer::Length::set(out, message.length);
  if (message.mid != Mid::source_available) return;
  transfer::Key::set(out, message.key);
  transfer::Address::set(out, message.address);
}

Result<Message> parse_message(Bytes bytes) {
  if (bytes.size() < header_size || bytes.size() < headers_size(Mid{base::Id::get(bytes)})) {
    return violation("a message is shorter than its headers");
  }
  if (base::Size::get(bytes) != bytes.size()) {
    return violation("the length field is not the message's length");
  }
  Message message{
      Mid{base::Id::get(bytes)},
      {base::Buffers::get(bytes), base::Sequence::get(bytes), base::Acknowledged::get(bytes)}};
  if (headers_size(message.mid) > header_size) message.length = transfer::Length::get(bytes);
  if (message.mid == Mid::source_available) {
    message.key = transfer::Key::get(bytes);
    message.address = transfer::Address::get(bytes);
  }
  message.payload = bytes.subspan(headers_size(message.mid));
  WEFT_CHECK(check_payload(message));
  return message;
}

std::array<std::byte, 32> encode_hello(Greeting greeting, bool ipv6) {
  auto out = begin_greeting<32>(Mid::hello, greeting);
  greeting::HelloIpVersion::set(out, ipv6 ? 0x60 : 0x40);
  greeting::HelloWantedSize::set(out, greeting.buffer_size);
  greeting::HelloOwnSize::set(out, greeting.buffer_size);
  return out;
}

std::array<std::byte, 24> encode_hello_ack(Greeting greeting) {
  auto out = begin_greeting<24>(Mid::hello_ack, greeting);
  greeting::AckOwnSize::set(out, greeting.buffer_size);
  return out;
}

Result<Greeting> parse_greeting(Mid expected, Bytes private_data) {
  const bool hello = expected == Mid::hello;
  if (private_data.size() < (hello ? greeting::HelloOwnSize::end : greeting::AckOwnSize::end) ||
      Mid{base::Id::get(private_data)} != expected ||
      greeting::Version::get(private_data) >> 4 != greeting::version >> 4) {
    return violation("the peer did not greet in version 2 of the protocol");
  }
  if (greeting::MaxAdverts::get(private_data) == 0) return violation("MaxAdverts is 0");
  const Greeting theirs{
      base::Buffers::get(private_data),
      hello ? greeting::HelloOwnSize::get(private_data) : greeting::AckOwnSize::get(private_data)};
  if (theirs.buffers < Greeting::fewest_buffers || theirs.buffer_size < Greeting::smallest_buffer) {
    return violation("the peer has less than 5 receive buffers of 128 bytes");
  }
  return theirs;
}

}  // namespace weft::sdp
