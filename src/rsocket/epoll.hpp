// epoll over rsockets and the kernel's descriptors together.
//
// A set is one of the kernel's, and holds the kernel's descriptors itself. Its rsockets are listed
// here, and are present there as one bell that rings while any of them may be ready.
#pragma once

#include <sys/epoll.h>

#include "rsocket/waiting.hpp"

namespace weft::rs::epoll {

Result<int> create(bool close_on_exec);
/// Whether create() gave the number, in this process or before a fork.
bool is_set(int number);
Status close(int set);
Status control(int set, int operation, int number, epoll_event* event);
/// A cancellation point.
Result<int> wait(int set, std::span<epoll_event> events, const Deadline& deadline);

/// For a forked child, which has none of its parent's rsockets.
void abandon_inherited();

}  // namespace weft::rs::epoll
