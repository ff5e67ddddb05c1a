// On hardware a control verb takes far longer than a packet does, so the packet is never overtaken.
// Before such a verb acts, these take in what has arrived and wait for the requests that it would
// cut short, unless the peer is not answering.
//
// All of them may release the lock, so look handles up again afterwards.
#pragma once

#include "abi/library.hpp"

namespace weft::abi {

/// Only takes in what has arrived for the object's engine, and keeps the lock.
void catch_up(const verbs::Object& object);

void settle_queue_pair(const verbs::QueuePair& qp, Lock& held);
void settle_region(const verbs::Region& region, Lock& held);
void settle_context(const verbs::Context& context, Lock& held);

}  // namespace weft::abi
