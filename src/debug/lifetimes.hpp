// The checks on when objects are destroyed.
#pragma once

#include "debug/ledger.hpp"
#include "debug/room.hpp"

namespace weft::debug {

/// Of the objects in `context`, or of everything if it is null.
void report_leaks(Ledger& ledger, const Session& session, const verbs::Context* context);
void report_bad_handle(Ledger& ledger, const void* face, const char* kind);
void report_still_in_use(Ledger& ledger, const void* face);
void report_blocked(Ledger& ledger, const void* face);
/// librdmacm lets an id go before its queue pair, though its manual does not.
void check_id_is_bare(Ledger& ledger, const Ledger::Entry& going);

}  // namespace weft::debug
