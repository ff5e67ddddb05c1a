// Pages of the program that have been moved into a memfd, so that another process can map them.
#pragma once

#include <memory>

#include "base/descriptor.hpp"
#include "base/memory_map.hpp"
#include "base/pinned.hpp"

namespace weft {

/// Private copies of shared pages, made to take their place.
class PrivateCopies {
 public:
  PrivateCopies() = default;
  PrivateCopies(PrivateCopies&&) = default;
  ~PrivateCopies();

  /// False if any page is left depending on the memfd.
  bool put_in_place();
  /// Forgets those whose place no longer holds shared pages.
  void drop_stale();

 private:
  friend class SharedPages;
  struct Copy {
    MappedArea area;
    void* pages;  // null if there was no memory
  };
  static void discard(const Copy& copy);

  std::vector<Copy> copies_;
  int memfd_ = -1;
  bool complete_ = false;
};

/// A store to the pages while they move, in either direction, may be lost.
class SharedPages : Pinned {
 public:
  /// The range is whole pages. EINVAL unless all are private, anonymous, writable and no stack.
  static Result<std::unique_ptr<SharedPages>> move_out(std::uintptr_t start, std::size_t length);
  SharedPages(Descriptor memfd, Descriptor map, std::uintptr_t start, std::size_t length);
  /// Makes them private again, wherever the program has them by now.
  ~SharedPages();

  const Descriptor& memfd() const { return memfd_; }
  std::uintptr_t start() const { return start_; }
  std::size_t length() const { return length_; }

  PrivateCopies make_copies() const noexcept;

 private:
  Descriptor memfd_;
  Descriptor map_;  // kept open, so that the pages come back even with no descriptor to spare
  std::uintptr_t start_;
  std::size_t length_;
};

}  // namespace weft
