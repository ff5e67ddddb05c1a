// Descriptors for nodes of the view, and what `stat` says of them.
//
// A descriptor is a sealed memfd that holds the file's content as it was when opened. Its
// modification time carries a mark and the node's inode number, so it is recognised after `dup`
// or `fork` with no table to keep and no need to interpose `close`. A working folder in the view is
// a removed folder with the same mark, which a child inherits and which leaves nothing behind.
#pragma once

#include <sys/stat.h>

#include <cstdint>

#include "abi/sysfs/tree.hpp"

namespace weft::abi::sysfs {

/// As `open`: a descriptor, or -1 and errno.
int open_node(const Node& node, int flags) noexcept;

/// As `chdir`.
int enter_node(const Node& node) noexcept;

/// The inode number of the node behind `descriptor`, which may be AT_FDCWD; or 0. Keeps errno. A
/// process that has nothing to do with the view pays one system call in all.
std::uint32_t inode_behind(int descriptor) noexcept;

struct stat status_of(const Node& node) noexcept;

/// If `status` came from a descriptor of the view, makes it what `stat` says of the same node.
void correct_status(struct stat& status) noexcept;

}  // namespace weft::abi::sysfs
