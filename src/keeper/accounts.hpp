// The keeper's copy of the ledger, and what it answers from it. Nothing here does I/O.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "link/udp/ledger.hpp"

namespace weft::keeper {

using link::udp::Ledger;

struct Account {
  Ledger::Terms terms;
  Ledger::Progress progress;
  bool owes_ack;
};

struct Accounts {
  /// Of a program that is stopped or dead. Whatever the memory holds, the copy is safe to use.
  static Accounts copy_of(const Ledger& ledger);

  std::map<std::uint32_t, Account> queue_pairs;  // by number
  std::vector<Ledger::Terms> connections;
};

/// What a request gets while the program is stopped.
struct Reply {
  /// It repeats what the program has acknowledged, so it claims nothing new. Any requester may
  /// ignore it, and Weft's takes it for a sign of life.
  std::optional<wire::Psn> ack;
  /// As mlx5 does during a page fault. It would end the connection of a peer that is not patient.
  std::optional<wire::Psn> not_ready;
};
Reply reply_to(const wire::Run& request, const Account& account);

}  // namespace weft::keeper
