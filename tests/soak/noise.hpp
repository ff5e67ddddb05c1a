// Scribbles over the memory that this process shares with its peers, knowing nothing of its layout.
#pragma once

#include "harness/buffer.hpp"
#include "rounds.hpp"

namespace suite {

class Noise {
 public:
  /// Payloads consist of these bytes, so that what else is not zero is the link's own.
  static constexpr std::uint8_t writable_byte = 0x11;
  static constexpr std::uint8_t readable_byte = 0x22;

  explicit Noise(unsigned seed);

  /// Overwrites a stretch of any length, up to a whole mapping.
  void dense();
  /// Changes a few words among those in use, or beside them.
  void sparse();
  /// Changes a few of the words that have changed since the last look.
  void recent();
  /// Notes the words in use, and which of them have changed.
  void look();

 private:
  void mutate(const std::vector<std::uint64_t>& addresses);

  Dice dice_;
  std::vector<Buffer> areas_;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> seen_;  // addresses and values, in order
  std::vector<std::uint64_t> in_use_;
  std::vector<std::uint64_t> changed_;
};

}  // namespace suite
