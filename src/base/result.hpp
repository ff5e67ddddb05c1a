// Results whose error is an errno, unless they name another type.
#pragma once

#include <cerrno>

#include "weft/plumbing/result.hpp"

namespace weft {

struct Errno {
  int value = 0;

  /// Descriptors or memory have run out, which says nothing of what was asked for, and may pass.
  constexpr bool is_shortage() const {
    return value == EMFILE || value == ENFILE || value == ENOMEM || value == ENOBUFS;
  }
  friend constexpr bool operator==(Errno, Errno) = default;
};

using plumbing::fail;
using plumbing::Failure;

constexpr Failure<Errno> fail(int posix) { return {Errno{posix}}; }
inline Failure<Errno> fail_with_errno() { return fail(errno); }

template <class T, class E = Errno>
using Result = plumbing::Result<T, E>;
using Status = Result<void>;

}  // namespace weft
