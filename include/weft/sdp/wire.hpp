// The messages of the Sockets Direct Protocol, version 2.2. All numbers are big-endian.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "weft/result.hpp"

namespace weft::sdp {

using Bytes = std::span<const std::byte>;

/// The message identifiers that Weft uses.
enum class Mid : std::uint8_t {
  hello = 0x00,
  hello_ack = 0x01,
  disconnect = 0x02,
  abort = 0x03,
  send_small = 0x04,
  read_complete = 0x06,
  source_available = 0xFE,
  data = 0xFF,
};

/// What every message says about flow control.
struct Flow {
  /// The sender's receives that are posted, once it has taken message `acknowledged`.
  std::uint16_t buffers = 0;
  std::uint32_t sequence = 0;
  std::uint32_t acknowledged = 0;

  friend bool operator==(const Flow&, const Flow&) = default;
};

/// The base header, BSDH.
inline constexpr std::size_t header_size = 16;

struct Message {
  Mid mid = Mid::data;
  Flow flow;
  /// SrcAvail: the size of the source's memory, which begins with a copy of the payload.
  /// RdmaRdCompl: how many bytes were read.
  std::uint32_t length = 0;
  /// SrcAvail: where that memory is.
  std::uint32_t key = 0;
  std::uint64_t address = 0;
  /// Data and SrcAvail. Data without any is a credit update.
  Bytes payload;
};

/// Where the payload of such a message begins.
std::size_t headers_size(Mid mid);
/// Writes the headers of the message that is all of `out`. The payload is the caller's to place.
void encode_headers(const Message& message, std::span<std::byte> out);
/// Fails with EPROTO.
Result<Message> parse_message(Bytes bytes);

/// What Hello and HelloAck announce, in the private data of the request and of its acceptance.
struct Greeting {
  /// With fewer, the rules of Credits would never let data pass.
  static constexpr std::uint16_t fewest_buffers = 5;
  static constexpr std::uint32_t smallest_buffer = 128;

  std::uint16_t buffers = 0;
  /// Includes the headers.
  std::uint32_t buffer_size = 0;

  friend bool operator==(const Greeting&, const Greeting&) = default;
};

/// rdma_cm sends the two addresses in a header of its own and leaves no room to repeat them, so
/// this Hello ends before them.
std::array<std::byte, 32> encode_hello(Greeting greeting, bool ipv6);
std::array<std::byte, 24> encode_hello_ack(Greeting greeting);
/// Takes padding after the message. Fails with EPROTO.
Result<Greeting> parse_greeting(Mid expected, Bytes private_data);

inline Failure<Error> violation(const char* rule) { return fail("SDP", EPROTO, rule); }

}  // namespace weft::sdp
