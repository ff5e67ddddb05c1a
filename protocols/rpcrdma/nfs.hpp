// The upper-layer binding of NFS (RFC 8267).
#pragma once

#include "protocols/rpcrdma/rpc.hpp"

namespace weft::rpcrdma {

inline constexpr std::uint16_t nfs_rdma_port = 20049;
inline constexpr std::uint16_t nfs_tcp_port = 2049;

/// For versions 3, 4.0, 4.1 and 4.2. The data of WRITE and READ and the text of symbolic links may
/// be placed directly. Other programs, such as MOUNT and NFSACL, pass as inline or long messages.
extern const Binding nfs_binding;

/// Whether only the server's cache of replies keeps this call from running twice. The sessions of
/// versions 4.1 and 4.2 do that on any connection, and a null procedure does nothing.
bool needs_reply_cache(const Procedure& procedure, XdrReader& arguments);

}  // namespace weft::rpcrdma
