// What one bridge tells another, in the private data that follows the terms of RFC 8797.
#pragma once

#include <optional>

#include "protocols/rpcrdma/xdr.hpp"

namespace weft::rpcrdma {

/// From the side that accepts, it promises that calls reach the server from an unprivileged port.
struct Greeting {
  /// From the side that connects: the same for every connection of one TCP address and port.
  std::uint64_t client = 0;
};

/// "Weft".
inline constexpr std::uint32_t greeting_mark = 0x5765'6674;

inline std::vector<std::byte> encode(const Greeting& greeting) {
  std::vector<std::byte> out;
  put_words(out, {greeting_mark, static_cast<std::uint32_t>(greeting.client >> 32),
                  static_cast<std::uint32_t>(greeting.client)});
  return out;
}

/// Takes the whole private data. Gives nothing if the peer is no bridge.
inline std::optional<Greeting> find_greeting(Bytes private_data) {
  XdrReader in(private_data);
  in.hyper();  // the terms
  const std::uint32_t mark = in.word();
  const Greeting greeting{in.hyper()};
  return in && mark == greeting_mark ? std::optional(greeting) : std::nullopt;
}

}  // namespace weft::rpcrdma
