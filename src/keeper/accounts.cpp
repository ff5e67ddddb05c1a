#include "keeper/accounts.hpp"

namespace weft::keeper {

using wire::Operation;

Accounts Accounts::copy_of(const Ledger& ledger) {
  Accounts accounts;
  const std::uint32_t used = std::min(ledger.used.load(), Ledger::capacity);
  for (const Ledger::Entry& entry : std::span(ledger.entries).first(used)) {
    const Ledger::Kind kind = entry.kind;
    const Account account{entry.terms, entry.progress, entry.owes_ack != 0};
    if (kind == Ledger::Kind::queue_pair)
      accounts.queue_pairs[account.terms.own_qp.value] = account;
    if (kind == Ledger::Kind::connection) accounts.connections.push_back(account.terms);
  }
  for (const Ledger::Terms& connection : accounts.connections) {
    const auto found = accounts.queue_pairs.find(connection.own_qp.value);
    if (found != accounts.queue_pairs.end())
      found->second.terms.peer_is_patient = connection.peer_is_patient;
  }
  return accounts;
}

Reply reply_to(const wire::Run& request, const Account& account) {
  const wire::Psn next = account.progress.next;
  if (wire::is_response(request.operation) || request.service != account.terms.service ||
      request.psn - next > 0)
    return {};
  // Only the program can repeat its answer to a READ or an atomic.
  const bool is_question =
      request.operation != Operation::send && request.operation != Operation::write;
  if (request.psn != next && !is_question)
    return request.has(wire::Run::ack_request) ? Reply{.ack = next.previous()} : Reply{};
  Reply reply{.ack = request.psn.previous()};
  if (account.terms.peer_is_patient != 0) reply.not_ready = request.psn;
  return reply;
}

}  // namespace weft::keeper
