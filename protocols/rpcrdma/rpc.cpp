#include "protocols/rpcrdma/rpc.hpp"

#include "protocols/rpcrdma/header.hpp"

namespace weft::rpcrdma {
namespace {

constexpr std::size_t envelope_size = 2 * word_size;
constexpr std::uint32_t rpc_version = 2;
constexpr std::uint32_t accepted = 0;
constexpr std::uint32_t success = 0;
constexpr std::uint32_t system_error = 5;
constexpr std::uint32_t auth_none = 0;
constexpr std::uint32_t rpcsec_gss = 6;
constexpr std::size_t longest_verifier = 400;
/// With the two versions of PROG_MISMATCH.
constexpr std::size_t longest_reply_header = 8 * word_size + longest_verifier;

/// RFC 2203: only data calls with the service "none" have a body that is plain XDR.
bool leaves_body_plain(Bytes gss_credential) {
  constexpr std::uint32_t data_call = 0;
  constexpr std::uint32_t no_service = 1;
  XdrReader in(gss_credential);
  in.word();  // version
  const std::uint32_t purpose = in.word();
  in.word();  // sequence number
  return purpose == data_call && in.word() == no_service;
}

void skip_verifier(XdrReader& in) {
  in.word();
  in.opaque();
}

}  // namespace

std::optional<Procedure> read_call_header(XdrReader& in) {
  in.take(envelope_size);
  if (in.word() != rpc_version) return std::nullopt;
  const Procedure procedure{in.word(), in.word(), in.word()};
  const std::uint32_t flavor = in.word();
  const Bytes credential = in.opaque();
  skip_verifier(in);
  if (!in || (flavor == rpcsec_gss && !leaves_body_plain(credential))) return std::nullopt;
  return procedure;
}

Result<Envelope> parse_envelope(Bytes message) {
  XdrReader in(message);
  const Envelope envelope{in.word(), in.boolean() ? Direction::reply : Direction::call};
  if (!in) return malformed("it is neither an RPC call nor a reply");
  return envelope;
}

std::vector<std::byte> failure_reply(std::uint32_t xid) {
  std::vector<std::byte> out;
  put_words(out, {xid, static_cast<std::uint32_t>(Direction::reply), accepted, auth_none, 0,
                  system_error});
  return out;
}

std::optional<Procedure> procedure_of(Bytes call) {
  XdrReader in(call);
  return read_call_header(in);
}

CallPlan plan_call(const Binding* binding, Bytes call) {
  XdrReader in(call);
  const std::optional<Procedure> procedure = read_call_header(in);
  if (binding == nullptr || !procedure) return {};
  CallPlan plan = binding->plan(*procedure, in);
  if (!in) return {};
  if (plan.rest) *plan.rest += longest_reply_header;
  return plan;
}

std::vector<Range> find_results(const Binding* binding, const std::optional<Procedure>& procedure,
                                Bytes reply, std::size_t wanted) {
  if (binding == nullptr || !procedure || wanted == 0) return {};
  XdrReader in(reply);
  in.take(envelope_size);
  if (in.word() != accepted) return {};
  skip_verifier(in);
  if (in.word() != success || !in) return {};
  return binding->find_results(*procedure, in, wanted);
}

}  // namespace weft::rpcrdma
