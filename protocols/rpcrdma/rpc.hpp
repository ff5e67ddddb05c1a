// The headers of ONC RPC messages (RFC 5531), and what a transport must know of their programs.
#pragma once

#include <optional>

#include "protocols/rpcrdma/xdr.hpp"
#include "weft/result.hpp"

namespace weft::rpcrdma {

enum class Direction : std::uint32_t { call = 0, reply = 1 };

struct Envelope {
  std::uint32_t xid = 0;
  Direction direction = Direction::call;
};

Result<Envelope> parse_envelope(Bytes message);

/// The reply SYSTEM_ERR, which stands in for one that the transport cannot get.
std::vector<std::byte> failure_reply(std::uint32_t xid);

struct Procedure {
  std::uint32_t program = 0;
  std::uint32_t version = 0;
  std::uint32_t number = 0;
};

/// Nothing for a call whose body cannot be read, as under RPCSEC_GSS integrity or privacy.
std::optional<Procedure> procedure_of(Bytes call);
/// The same for a reader at the start of a call, which it leaves at the arguments.
std::optional<Procedure> read_call_header(XdrReader& in);

/// What a requester needs in order to choose chunks. The default suits any call.
struct CallPlan {
  /// The bytes of an argument that may travel in a Read chunk.
  std::optional<Range> argument;
  /// The most bytes in the first result that may travel in a Write chunk.
  std::uint32_t result = 0;
  /// The most bytes in the rest of the reply, if there is a bound.
  std::optional<std::uint64_t> rest;
};

/// An upper-layer binding (RFC 8166, section 6). The readers start at the procedure's own data.
struct Binding {
  CallPlan (*plan)(const Procedure& procedure, XdrReader& arguments);
  /// The first `wanted` results that may be placed directly. The last need not have its bytes.
  std::vector<Range> (*find_results)(const Procedure& procedure, XdrReader& results,
                                     std::size_t wanted);
};

/// These take whole messages, and count the RPC header in. Without a binding nothing is placed
/// directly, and no reply has a bound.
CallPlan plan_call(const Binding* binding, Bytes call);
std::vector<Range> find_results(const Binding* binding, const std::optional<Procedure>& procedure,
                                Bytes reply, std::size_t wanted);

}  // namespace weft::rpcrdma
