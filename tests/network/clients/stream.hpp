// What stream_client and stream_server agree on.
//
// A round is a SEND, a WRITE of the same bytes, a READ of what was written, and a fetch-and-add.
// Size and contents follow from the round's number, so nothing lost, repeated or reordered can
// pass. An empty SEND ends the stream.
#pragma once

#include <array>

#include "connection.hpp"

namespace client {

constexpr std::size_t largest_message = 128 << 10;
constexpr std::size_t rounds_in_flight = 8;

/// The server's private data: `rounds_in_flight` slots for WRITEs, and after them the counter.
struct Offer {
  std::uint64_t address;
  std::uint32_t rkey;
};
constexpr std::size_t counter_offset = rounds_in_flight * largest_message;

inline std::size_t size_in_round(std::uint64_t round) {
  constexpr std::array<std::size_t, 7> sizes{1, 4096, 4097, 102, 70'003, 9000, largest_message};
  return sizes[round % sizes.size()];
}

inline std::uint8_t pattern_byte(std::uint64_t round, std::uint64_t offset) {
  return (round * largest_message + offset + 1) * 0x9E37'79B9'7F4A'7C15 >> 56;
}

inline void fill_message(Bytes message, std::uint64_t round) {
  for (std::size_t offset = 0; offset < message.size(); ++offset)
    message[offset] = pattern_byte(round, offset);
}

inline void check_message(Bytes message, std::uint64_t round) {
  const std::string name = "round " + std::to_string(round);
  if (message.size() != size_in_round(round))
    die(name + " has " + std::to_string(message.size()) + " bytes");
  for (std::size_t offset = 0; offset < message.size(); ++offset) {
    if (message[offset] != pattern_byte(round, offset))
      die(name + " is wrong at byte " + std::to_string(offset));
  }
}

}  // namespace client
