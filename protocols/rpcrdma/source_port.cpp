#include "protocols/rpcrdma/source_port.hpp"

#include <algorithm>

#include "protocols/rpcrdma/digest.hpp"
#include "protocols/rpcrdma/nfs.hpp"

namespace weft::rpcrdma {
namespace {

/// Replies arrive in order, so those that a break loses are the last, and no more than the credits.
constexpr std::size_t answered_calls_kept = 64;
constexpr std::size_t departed_sessions_kept = 1024;
/// As many as Linux's server compares.
constexpr std::size_t compared_bytes = 256;
/// Ports that other programs turn out to have.
constexpr int most_clashes = 64;
constexpr std::uint16_t lowest_port = 1024;

/// Leaves out what a client may write anew when it resends: credentials, and a sealed body.
std::optional<std::uint64_t> fingerprint_of(Bytes call, std::uint64_t client) {
  XdrReader in(call);
  Digest digest;
  // The envelope, the version of RPC and the procedure.
  digest.add(client).add(XdrReader(call).take(6 * word_size));
  if (const std::optional<Procedure> procedure = read_call_header(in)) {
    const Bytes arguments = in.rest();
    if (!needs_reply_cache(*procedure, in)) return std::nullopt;
    digest.add(arguments.size()).add(arguments.first(std::min(arguments.size(), compared_bytes)));
  }
  return digest.value();
}

}  // namespace

void PortTable::forget(std::uint64_t call) {
  const auto origin = origins_.find(call);
  if (--origin->second.mentions == 0) origins_.erase(origin);
}

SourcePort::~SourcePort() {
  std::erase(table_.waiters_, this);
  leave();
  std::vector<std::uint64_t> calls(answered_.begin(), answered_.end());
  for (const Call& call : unanswered_) {
    if (call.fingerprint) calls.push_back(*call.fingerprint);
  }
  if (!calls.empty()) table_.departed_.push_back(std::move(calls));
  if (table_.departed_.size() <= departed_sessions_kept) return;
  for (const std::uint64_t call : table_.departed_.front()) table_.forget(call);
  table_.departed_.pop_front();
}

Status SourcePort::open() {
  int clashes = 0;
  for (std::uint32_t step = 0; step < 65536 - lowest_port && clashes < most_clashes; ++step) {
    const std::uint16_t port =
        step < count ? first + (client_ % count + step) % count : 65535 - step;
    if (table_.holders_.contains(port) || is_awaited(port)) continue;
    const Status taken = take(port);
    if (taken || taken.error().code != EADDRINUSE) return taken;
    ++clashes;
  }
  return fail("bind", EADDRINUSE, "no source port is free");
}

Result<bool> SourcePort::admit(Bytes call) {
  const std::optional<std::uint64_t> fingerprint = fingerprint_of(call, client_);
  const auto origin = fingerprint ? table_.origins_.find(*fingerprint) : table_.origins_.end();
  const bool is_resent = origin != table_.origins_.end();
  if (port_ && (is_resent ? origin->second.port != *port_ : is_awaited(*port_))) {
    if (has_unanswered()) return false;
    leave();
  }
  if (!port_ && is_resent) {
    WEFT_TRY(has_moved, move_to(origin->second.port));
    if (!has_moved) return false;
  }
  std::erase(table_.waiters_, this);
  if (!port_) WEFT_CHECK(open());
  if (fingerprint) {
    PortTable::Origin& entry = table_.origins_[*fingerprint];
    entry = {*port_, entry.mentions + 1};
  }
  unanswered_.push_back({XdrReader(call).word(), fingerprint});
  return true;
}

/// False while another session has the port. If another program has it, this opens none: the call
/// goes from a new port, as a TCP client's would.
Result<bool> SourcePort::move_to(std::uint16_t port) {
  const auto holder = table_.holders_.find(port);
  if (holder == table_.holders_.end()) {
    const Status taken = take(port);
    if (!taken && taken.error().code != EADDRINUSE) return fail(taken.error());
    return true;
  }
  if (!is_awaited(port)) holder->second->actions_.wake();
  awaited_ = port;
  if (std::ranges::count(table_.waiters_, this) == 0) table_.waiters_.push_back(this);
  return false;
}

void SourcePort::finish(std::uint32_t xid) {
  const auto call = std::ranges::find(unanswered_, xid, &Call::xid);
  if (call == unanswered_.end()) return;
  if (call->fingerprint) answered_.push_back(*call->fingerprint);
  unanswered_.erase(call);
  if (answered_.size() <= answered_calls_kept) return;
  table_.forget(answered_.front());
  answered_.pop_front();
}

void SourcePort::settle() {
  if (port_ && !has_unanswered() && is_awaited(*port_)) leave();
}

Status SourcePort::take(std::uint16_t port) {
  WEFT_CHECK(actions_.connect(port));
  port_ = port;
  table_.holders_.emplace(port, this);
  return {};
}

void SourcePort::leave() {
  if (!port_) return;
  actions_.close();
  table_.holders_.erase(*port_);
  for (const SourcePort* const waiter : table_.waiters_) {
    if (waiter->awaited_ == *port_) waiter->actions_.wake();
  }
  port_.reset();
}

bool SourcePort::is_awaited(std::uint16_t port) const {
  return std::ranges::count(table_.waiters_, port, &SourcePort::awaited_) > 0;
}

}  // namespace weft::rpcrdma
