// On RoCE, Linux finds the route and the neighbour before it accepts an address vector.
#pragma once

#include "abi/library.hpp"

namespace weft::abi {

/// Gives the hop limit that a connected queue pair gets in place of the program's. It releases the
/// lock while it waits for an answer, so look handles up again afterwards.
Result<std::uint8_t> resolve_address_vector(const verbs::Port& port, const ibv_ah_attr& address,
                                            const char* call, Lock& held);

}  // namespace weft::abi
