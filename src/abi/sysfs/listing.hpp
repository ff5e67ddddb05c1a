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
  std::size_t position = 0;
  dirent current{};

  /// Null at the end. The record lasts until the next call.
  dirent* next() noexcept;
};

dirent record_of(const Entry& entry) noexcept;

/// Takes the node's entries, and on success the descriptor. Otherwise gives null and sets errno.
DIR* open_listing(Node& node, int descriptor) noexcept;

/// Null if libc made `stream`. Compares addresses only.
Listing* listing_behind(DIR* stream) noexcept;

/// As `closedir`, for a stream from `open_listing`.
int close_listing(DIR* stream) noexcept;

}  // namespace weft::abi::sysfs
