// A forked child has neither the service's thread nor the adapter, and starts afresh.
//
// No lock is held across a fork, since the program's handlers may wait for a thread that wants it.
#pragma once

namespace weft::rs {

/// Does what our handler will, for a handler of the program's that comes first.
void notice_fork();

}  // namespace weft::rs
