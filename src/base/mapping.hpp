// Memory that Weft maps or allocates for itself, and checks on the program's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <span>
#include <type_traits>
#include <vector>

#include "base/descriptor.hpp"

namespace weft {

/// Pages that a forked child does not inherit.
class Mapping {
 public:
  Mapping() = default;

  /// Maps a memfd that may come from a peer. It must be sealed against shrinking, or the peer
  /// could turn our next access into SIGBUS.
  static Result<Mapping> of_shared(const Descriptor& memfd, std::size_t size);
  /// The same for the memfds of make_sealed_parts(), end to end.
  static Result<Mapping> of_shared_parts(std::span<const Descriptor> memfds, std::size_t size);
  /// The same, with one private page before it, at which the mapping begins.
  static Result<Mapping> of_shared_behind_own_page(const Descriptor& memfd, std::size_t size);

  /// Zeroed private pages.
  static Result<Mapping> of_own(std::size_t size);
  /// One private page at an address that no other program is likely to have mapped.
  static Result<Mapping> page_at_random_address(std::uint64_t entropy);

  std::byte* data() const { return pages_.get(); }

  template <class T>
  T& as() const {
    return *reinterpret_cast<T*>(data());
  }

 private:
  struct Unmap {
    std::size_t size;
    void operator()(std::byte* pages) const;
  };
  static Result<Mapping> adopt(void* pages, std::size_t size);

  std::unique_ptr<std::byte, Unmap> pages_{nullptr, Unmap{0}};
};

/// A zeroed memfd whose size can never change. EFBIG, and no signal, beyond RLIMIT_FSIZE.
Result<Descriptor> make_sealed_memfd(const char* name, std::size_t size);
/// As many of them as it takes to hold `size` bytes within that limit.
Result<std::vector<Descriptor>> make_sealed_parts(const char* name, std::size_t size);

/// Zeroed storage whose pages become resident only when touched. Throws std::bad_alloc.
template <class T>
class LazyArray {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  explicit LazyArray(std::size_t count)
      // NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers is meant.
      : items_(static_cast<T*>(std::calloc(count == 0 ? 1 : count, sizeof(T)))) {
    if (items_ == nullptr) throw std::bad_alloc();
  }
  T& operator[](std::size_t index) const { return items_.get()[index]; }

 private:
  struct Free {
    void operator()(T* items) const { std::free(items); }
  };
  std::unique_ptr<T, Free> items_;
};

/// Asks the kernel to fault the range in. Gives 0 or an errno, and needs no lock.
int populate(const void* start, std::size_t length, bool writable);

/// Faults the range in, as pinning would. EFAULT if any of it is unmapped or lacks the right.
Status fault_in(const void* start, std::size_t length, bool writable);

}  // namespace weft
