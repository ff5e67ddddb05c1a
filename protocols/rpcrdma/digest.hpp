// A hash that is the same in every process and on every host.
#pragma once

#include <string_view>

#include "protocols/rpcrdma/xdr.hpp"

namespace weft::rpcrdma {

/// 64-bit FNV-1a. It tells things apart, and keeps no secret.
class Digest {
 public:
  Digest& add(Bytes bytes) {
    for (const std::byte each : bytes) {
      value_ = (value_ ^ std::to_integer<std::uint64_t>(each)) * prime;
    }
    return *this;
  }
  Digest& add(std::uint64_t number) {
    for (int shift = 0; shift < 64; shift += 8) {
      value_ = (value_ ^ (number >> shift & 0xFF)) * prime;
    }
    return *this;
  }
  Digest& add(std::string_view text) {
    return add(text.size()).add(std::as_bytes(std::span(text)));
  }

  std::uint64_t value() const { return value_; }

 private:
  static constexpr std::uint64_t prime = 0x100'0000'01B3;

  std::uint64_t value_ = 0xCBF2'9CE4'8422'2325;
};

}  // namespace weft::rpcrdma
