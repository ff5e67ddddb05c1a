// A folder of the view while it is being read: what stands behind a `DIR*`.
#pragma once

#include <dirent.h>

#include <cstddef>
#include <vector>

#include "abi/sysfs/tree.hpp"

namespace weft::abi::sysfs {

struct Listing {
  int descriptor;
  std::vector<Entry> entries;
  /// The C library's stream, if this is a real folder with grafts. It owns the descriptor.
  DIR* real = nullptr;
  std::size_t position = 0;
  dirent current{};

  /// Null at the end. The record lasts until the next call.
  dirent* next() noexcept;
  void rewind() noexcept;
};

dirent record_of(const Entry& entry) noexcept;

/// Takes the node's entries, and on success the descriptor. Otherwise gives null and sets errno.
DIR* open_listing(Node& node, int descriptor) noexcept;

/// Takes a stream of the C library's, which may be null, and gives one that also lists any grafts.
DIR* with_grafts(DIR* real) noexcept;

/// Null if libc made `stream`. Compares addresses only.
Listing* listing_behind(DIR* stream) noexcept;

/// As `closedir`, for a stream from `open_listing`.
int close_listing(DIR* stream) noexcept;

}  // namespace weft::abi::sysfs
