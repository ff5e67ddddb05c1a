#pragma once

#include <infiniband/verbs.h>

namespace weft::abi {

/// For a thread that is about to sleep on `channel`, and holds no lock. While events have been
/// coming soon, it first takes in packets itself for a moment. That saves two wake-ups: the
/// progress thread's, and then its own.
void linger_for_event(const ibv_comp_channel* channel) noexcept;

}  // namespace weft::abi
