// As much of XDR (RFC 4506) as it takes to find one's way through a message.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "weft/plumbing/byte_order.hpp"

namespace weft::rpcrdma {

using Bytes = std::span<const std::byte>;

inline constexpr std::size_t word_size = 4;

constexpr std::uint64_t padded(std::uint64_t length) {
  return (length + word_size - 1) / word_size * word_size;
}

/// Part of a message.
struct Range {
  std::size_t offset = 0;
  std::size_t length = 0;
  friend bool operator==(const Range&, const Range&) = default;
};

/// Once it has run past the end it is false, and reads zeros. So callers check once, at the end.
class XdrReader {
 public:
  explicit XdrReader(Bytes message) : message_(message) {}

  explicit operator bool() const { return intact_; }
  std::size_t position() const { return position_; }
  Bytes rest() const { return message_.subspan(position_); }

  void give_up() {
    intact_ = false;
    position_ = message_.size();
  }
  Bytes take(std::uint64_t count) {
    if (count > rest().size()) {
      give_up();
      return {};
    }
    position_ += count;
    return message_.subspan(position_ - count, count);
  }
  std::uint32_t word() {
    const Bytes taken = take(word_size);
    return taken.empty() ? 0 : plumbing::load<std::uint32_t>(taken);
  }
  std::uint64_t hyper() {
    const std::uint64_t high = word();
    return high << 32 | word();
  }
  bool boolean() {
    const std::uint32_t value = word();
    if (value > 1) give_up();
    return value == 1;
  }
  /// Reads the length of an opaque or a string, and stops before its bytes.
  Range opaque_start() {
    const std::uint32_t length = word();
    return {position_, length};
  }
  /// A whole opaque or string, with its padding.
  Bytes opaque() { return take(padded(word())); }

 private:
  Bytes message_;
  std::size_t position_ = 0;
  bool intact_ = true;
};

inline void put_words(std::vector<std::byte>& out, std::initializer_list<std::uint32_t> words) {
  for (const std::uint32_t word : words) {
    for (const std::byte each : plumbing::pack(word)) out.push_back(each);
  }
}

}  // namespace weft::rpcrdma
