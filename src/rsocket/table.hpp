// The program's rsockets by number. Each number is a descriptor that stands for nothing else.
#pragma once

#include "rsocket/socket.hpp"

namespace weft::rs::table {

/// `number` comes from reserve_number().
int add(UniqueFd number, std::shared_ptr<Socket> socket);

/// Null if `number` is no rsocket, or was made before a fork.
std::shared_ptr<Socket> find(int number);
/// Frees the number. Gives null for a socket that was made before a fork, and is the parent's.
Result<std::shared_ptr<Socket>> remove(int number);

/// For a forked child.
void mark_inherited();

}  // namespace weft::rs::table
