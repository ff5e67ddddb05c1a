// Carrying out a peer's atomic operation.
#pragma once

#include <optional>

#include "base/locks.hpp"
#include "base/segments.hpp"

namespace weft::verbs {

inline constexpr std::uint32_t atomic_size = sizeof(std::uint64_t);

/// Replaces the value of `word` by `change` of it, and gives the old one. Gives nothing if its page
/// is not there.
template <class Change>
std::optional<std::uint64_t> update_word(const Segment& word, Locks& locks, Change change) {
  std::byte* const place = offset_in_word(word.data) != 0 ? nullptr
                           : word.backing == nullptr      ? word.data
                                                          : word.backing->locate_word(word.data);
  if (place != nullptr) {
    std::atomic_ref target(*reinterpret_cast<std::uint64_t*>(place));
    std::uint64_t original = target.load();
    while (!target.compare_exchange_weak(original, change(original))) {
    }
    return original;
  }
  // This is still atomic against every other RDMA atomic of the process.
  const Lock held(locks.slow_atomics);
  std::uint64_t original = 0;
  if (!drain(reinterpret_cast<std::byte*>(&original), word)) return std::nullopt;
  const std::uint64_t updated = change(original);
  if (updated != original && !fill(word, reinterpret_cast<const std::byte*>(&updated)))
    return std::nullopt;
  return original;
}

}  // namespace weft::verbs
