// Decides whether a path belongs to the view, and finds its node.
#pragma once

#include "abi/sysfs/tree.hpp"

namespace weft::abi::sysfs {

struct Target {
  enum class Where { outside, elsewhere, inside, nowhere };
  Where where = Where::outside;
  Node node;      // inside: the node. elsewhere: only its path, which is that of a real file
  int error = 0;  // nowhere
};

/// The test that every call pays for. It keeps errno, takes no lock and allocates nothing, so the
/// interposed calls stay async-signal-safe outside the view.
bool may_be_in_view(int folder, const char* path) noexcept;

/// Resolves `path` as `openat` would. An empty path names `folder` itself. Keeps errno.
Target look_up(int folder, const char* path) noexcept;

}  // namespace weft::abi::sysfs
