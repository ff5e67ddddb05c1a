// Copies that a concurrent reader or writer sees as it would see an adapter's.
//
// memcpy promises no order, and may move a word in two overlapping parts. These go up through the
// range, and split no aligned word of 2, 4 or 8 bytes on the side that the program can see.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace weft {

inline constexpr std::size_t word_size = sizeof(std::uint64_t);

/// How far `address` lies into its word.
inline std::size_t offset_in_word(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) % word_size;
}

[[gnu::noinline]] void store_any_in_order(std::byte* to, const std::byte* from, std::size_t length);
[[gnu::noinline]] void load_any_in_order(std::byte* to, const std::byte* from, std::size_t length);

/// Into the program's memory.
inline void store_in_order(std::byte* to, const std::byte* from, std::size_t length) {
  if (length != word_size || offset_in_word(to) != 0) return store_any_in_order(to, from, length);
  std::uint64_t word = 0;
  std::memcpy(&word, from, word_size);
  std::atomic_ref(*reinterpret_cast<std::uint64_t*>(to)).store(word, std::memory_order_release);
}

/// Out of the program's memory.
inline void load_in_order(std::byte* to, const std::byte* from, std::size_t length) {
#if defined(__x86_64__)  // which keeps loads in order by itself
  if (length == word_size) return void(std::memcpy(to, from, word_size));
#endif
  load_any_in_order(to, from, length);
}

/// Whether a system call cuts its copy on the source's boundaries, as arm64's does. It then tears
/// the words of a destination that lies differently in its word.
#if defined(__x86_64__)
inline constexpr bool kernel_cuts_by_source = false;
#else
inline constexpr bool kernel_cuts_by_source = true;
#endif

/// Whether a system call copies the range as these do. It moves whole words as words, and a lone
/// word of 2 or 4 bytes if it has an instruction for a short copy. Any other odd bytes may tear.
bool kernel_keeps_words(std::uintptr_t address, std::size_t length);

}  // namespace weft
