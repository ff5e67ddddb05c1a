// The address from which a bridge reaches the server for a client.
#pragma once

#include <optional>

#include "weft/address.hpp"

namespace weft::bridge {

/// A server grants rights by address, and a bridge can send only from those of its own host. So it
/// takes the one that says the least that is untrue:
///
/// - A client on this host keeps its address. For one on loopback the route chooses.
/// - A client on one of this host's subnets gets the host's address there: `reached`, at which it
///   found the bridge, if that is one. A loopback address never stands for such a client.
/// - For a server of another family or scope it is an address of the same interface.
///
/// Any other client would gain the rights of a network that it is not on, and fails with EACCES.
/// The result has port 0.
Result<std::optional<Address>> choose_source(const Address& client, const Address& reached,
                                             const Address& server);

/// An IPv4-mapped IPv6 address as IPv4, and any other as it is.
Address unmapped(const Address& address);
/// 0.0.0.0 or ::, with port 0.
Address wildcard_like(const Address& address);

}  // namespace weft::bridge
