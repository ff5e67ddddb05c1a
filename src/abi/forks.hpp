// A forked child starts afresh.
//
// No lock is held across a fork: the program's own handlers run in between, and may call verbs, or
// wait for a thread that does. So the child trusts nothing that the lock guarded.
#pragma once

namespace weft::abi {

/// Does what our handler will, for a handler of the program's that comes first.
void notice_fork();

/// From now on a fork must copy shared pages for the child.
void expect_shared_pages();

}  // namespace weft::abi
