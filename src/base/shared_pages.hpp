// Pages of the program that have been moved into a memfd, so that another process can map them.
#pragma once

#include <memory>

#include "base/descriptor.hpp"
#include "base/memory_map.hpp"
#include "base/pinned.hpp"

namespace weft {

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

  // A child must get a copy, as of any private memory.
  void prepare_fork() noexcept { (void)make_copies(); }
  void after_fork_in_parent();
  void after_fork_in_child() { (void)put_copies_in_place(); }

 private:
  struct Copy {
    MappedArea area;
    void* pages;  // null if there was no memory
  };

  // These give false if any page is left depending on the memfd.
  bool make_copies() noexcept;
  bool put_copies_in_place();

  Descriptor memfd_;
  Descriptor map_;  // kept open, so that the pages come back even with no descriptor to spare
  std::uintptr_t start_;
  std::size_t length_;
  std::vector<Copy> copies_;
};

}  // namespace weft
