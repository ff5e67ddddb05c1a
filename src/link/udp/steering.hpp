// The kernel's filter that picks a socket of the shared port for each packet.
#pragma once

#include <functional>

#include "link/udp/receiver.hpp"
#include "link/udp/seating.hpp"

namespace weft::link::udp {

/// A sounding is a datagram for QP 0, which RoCE does not have. It is sent over loopback, and the
/// filter gives it to the socket whose index is its PSN.
inline constexpr wire::Qpn sounding_qpn{0};

/// Replaces the filter of the group that `socket` is in. Where the kernel refuses or ignores it,
/// packets reach any of the sockets.
void steer(const Descriptor& socket, const Seating& seating);

/// Finds a socket's index, which the kernel shows in no other way. Nobody else may read the socket
/// meanwhile, and whatever else it holds goes to `keep`. ENODATA if no sounding came back.
Result<std::uint32_t> sound_out(const Descriptor& socket, std::uint32_t guess, Receiver& receiver,
                                const std::function<void(const Receiver::Arrival&)>& keep);

}  // namespace weft::link::udp
