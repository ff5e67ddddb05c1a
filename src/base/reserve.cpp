#include "base/reserve.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>

namespace weft::reserve {
namespace {

// Each shelf is cut into blocks of one size, four times that of the shelf before.
constexpr std::size_t shelf_count = 7;
constexpr std::size_t shelf_bytes = 256 << 10;
constexpr std::size_t smallest_block = 64;
constexpr std::size_t greatest_alignment = 4096;

constexpr std::size_t block_size(std::size_t shelf) { return smallest_block << 2 * shelf; }
static_assert(block_size(shelf_count - 1) == shelf_bytes);

alignas(greatest_alignment) constinit std::array<std::byte, shelf_count * shelf_bytes> shelves{};
/// By the place where a block starts.
constinit std::array<std::atomic<bool>, shelves.size() / smallest_block> taken{};
constinit std::atomic<std::size_t> bytes_taken{0};

bool heap_fails() {
  // More than the scraps that an exhausted heap still has.
  constexpr std::size_t probe_size = 32 << 10;
  void* volatile const probe = std::malloc(probe_size);
  const bool failed = probe == nullptr;
  std::free(probe);
  return failed;
}

}  // namespace

void* take(std::size_t size, std::size_t alignment) noexcept {
  if (alignment > greatest_alignment) return nullptr;
  for (std::size_t shelf = 0; shelf < shelf_count; ++shelf) {
    const std::size_t step = block_size(shelf);
    if (step < std::max(size, alignment)) continue;
    for (std::size_t at = shelf * shelf_bytes; at < (shelf + 1) * shelf_bytes; at += step) {
      if (taken[at / smallest_block].exchange(true)) continue;
      bytes_taken += step;
      return &shelves[at];
    }
  }
  return nullptr;
}

bool give_back(void* block) noexcept {
  const std::size_t at =
      reinterpret_cast<std::uintptr_t>(block) - reinterpret_cast<std::uintptr_t>(shelves.data());
  if (at >= shelves.size()) [[likely]] {
    return false;
  }
  bytes_taken -= block_size(at / shelf_bytes);
  taken[at / smallest_block] = false;
  return true;
}

bool heap_is_exhausted() noexcept { return bytes_taken != 0 && heap_fails(); }

bool is_low() noexcept { return bytes_taken > shelf_bytes && heap_fails(); }

}  // namespace weft::reserve
