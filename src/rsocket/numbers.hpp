// Which number a new rsocket gets.
#pragma once

#include "rsocket/owners.hpp"

namespace weft::rs {

/// A descriptor that stands for nothing else. It is taken before the socket is made, so that a lack
/// of descriptors loses no connection.
///
/// librspreload opens /dev/null to number a socket for the program, and then asks for ours. Before
/// rdma-core 63, its `select` never reports a socket for which ours is the lower of the two. That
/// would be so whenever a thread of Weft's closed a descriptor in between. So the number is above
/// every /dev/null that `select` can name, if the process's limit has room for it.
Result<UniqueFd> reserve_number();

}  // namespace weft::rs
