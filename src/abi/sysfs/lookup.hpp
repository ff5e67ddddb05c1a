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
/// interposed calls stay async-signal-safe for a path that names no graft.
bool may_be_in_view(int folder, const char* path) noexcept;

/// What becomes of a link at the end of a path.
enum class Last : bool { followed, kept };

/// Resolves `path` as `openat` would. An empty path names `folder` itself. Keeps errno.
Target look_up(int folder, const char* path, Last last) noexcept;

/// What the kernel calls the folder, which may be AT_FDCWD. Empty if it will not say.
std::string real_path_of(int folder);

}  // namespace weft::abi::sysfs
