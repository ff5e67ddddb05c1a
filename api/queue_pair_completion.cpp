// From the device's entries to completions, and waiting for one of them.
#include "queue_pair_state.hpp"

namespace weft::inline v1 {
namespace detail {
namespace {

const char* name_of(Operation operation) {
  constexpr std::array names{"send", "write", "read", "atomic", "bind", "invalidate", "receive"};
  const auto index = static_cast<std::size_t>(operation);
  return index < names.size() ? names[index] : "";
}

int code_of(ibv_wc_status status) {
  constexpr std::array<std::pair<ibv_wc_status, int>, 7> codes{{
      {IBV_WC_WR_FLUSH_ERR, ECANCELED},
      {IBV_WC_REM_ACCESS_ERR, EACCES},
      {IBV_WC_LOC_LEN_ERR, EMSGSIZE},
      {IBV_WC_RNR_RETRY_EXC_ERR, ENOBUFS},
      {IBV_WC_RETRY_EXC_ERR, EHOSTUNREACH},
      {IBV_WC_LOC_PROT_ERR, EFAULT},
      {IBV_WC_REM_INV_REQ_ERR, EPROTO},
  }};
  for (const auto& [known, code] : codes) {
    if (known == status) return code;
  }
  return EIO;
}

Error error_of(const Slot& slot, ibv_wc_status status) {
  return {name_of(slot.completion.operation()), code_of(status), ibv_wc_status_str(status)};
}

bool is_arrival(Operation operation) {
  return operation == Operation::receive || operation == Operation::written;
}

}  // namespace

void QueuePairState::complete(const ibv_wc& entry) {
  const bool is_receive = (entry.wr_id & WorkQueue::receive_bit) != 0;
  Slot* const slot = (is_receive ? receives : sends).find(entry.wr_id);
  if (slot == nullptr || slot->stage != Slot::Stage::posted) return;
  if (is_receive) {
    complete_receive(*slot, entry);
  } else {
    complete_send(*slot, entry);
  }
}

bool QueuePairState::complete_into(const ibv_wc& entry, Completion& out) {
  if (entry.status != IBV_WC_SUCCESS) return false;
  const bool is_receive = entry.opcode == IBV_WC_RECV;
  WorkQueue& home = is_receive ? own_receives : sends;
  Slot* const slot = home.posted.front();
  if (slot == nullptr || slot->id != entry.wr_id || slot->slice_count != 0) return false;
  if (is_receive) {
    if (entry.wc_flags != 0 || starting || type_ == IBV_QPT_UD) return false;
    --awaited_receives_;
  } else {
    if (entry.opcode != IBV_WC_SEND || slot->silent) return false;
    --awaited_sends_;
    wants_room_ = false;
  }
  Internals::hand_over(slot->completion, out, context);
  if (is_receive) Internals::set_received(out, entry.byte_len);
  home.posted.remove(*slot);
  home.free(*slot);
  return true;
}

void QueuePairState::complete_receive(Slot& slot, const ibv_wc& entry) {
  const bool succeeded = entry.status == IBV_WC_SUCCESS;
  if (!shared_receives) --awaited_receives_;
  if (starting) [[unlikely]] {
    on_early_completion(entry.status != IBV_WC_WR_FLUSH_ERR);
    // The attempt has failed, and the receive waits for the next.
    if (starting && !succeeded && !shared_receives) return;
  }
  if (!succeeded) [[unlikely]] {
    on_failure(error_of(slot, entry.status));
    return fail_request(slot, entry.status);
  }
  Internals::set_arrival(slot.completion, entry, type_ == IBV_QPT_UD ? datagram_header : 0);
  if (const auto key = slot.completion.invalidated()) note_invalidated(*key);
  finish(slot, true);
}

void QueuePairState::complete_send(Slot& slot, const ibv_wc& entry) {
  // A send queue completes in order, so those before were unsignalled, and are over.
  for (bool last = false; !last;) {
    Slot& oldest = *sends.posted.front();
    last = &oldest == &slot;
    if (oldest.signalled) --awaited_sends_;
    if (!last) finish(oldest, !oldest.silent);
  }
  if (entry.status != IBV_WC_SUCCESS) [[unlikely]] {
    // Linux's siw gives this to the request that it is writing when the peer closes. The marker has
    // no memory or key, so it can have no fault of its own.
    const bool peer_closed = entry.status == IBV_WC_LOC_QP_OP_ERR && slot.id == closing_marker_;
    const ibv_wc_status status = peer_closed ? IBV_WC_WR_FLUSH_ERR : entry.status;
    on_failure(error_of(slot, status));
    return fail_request(slot, status);
  }
  if (slot.completion.operation() == Operation::invalidate) {
    note_invalidated(slot.exposure.remote().key());
  }
  if (std::exchange(wants_room_, false) && slot.silent) {
    slot.completion.buffer() = {};
    Internals::begin(slot.completion, Operation::room, {}, 0, 0);
    slot.silent = false;
  }
  finish(slot, !slot.silent);
}

void QueuePairState::on_failure(const Error& error) {
  if (ended.code == 0) ended = error;
}

[[gnu::cold, gnu::noinline]] void QueuePairState::fail_request(Slot& slot, ibv_wc_status status) {
  const Operation operation = slot.completion.operation();
  Internals::set_error(slot.completion, error_of(slot, status));
  if (operation != Operation::send && operation != Operation::write) {
    Internals::set_size(slot.completion.buffer(), 0);
  }
  send_failed_ = send_failed_ || (slot.home == &sends && !slot.silent);
  finish(slot, !slot.silent || status != IBV_WC_WR_FLUSH_ERR);
}

void QueuePairState::finish(Slot& slot, bool wanted) {
  slot.home->posted.remove(slot);
  slot.stage = Slot::Stage::done;
  slot.drop_shares();
  if (wanted) {
    make_ready(slot);
  } else {
    slot.completion.buffer() = {};
    slot.home->free(slot);
  }
}

void QueuePairState::make_ready(Slot& slot) {
  slot.owner = this;
  queue.ready.push_back(slot);
  for (Watcher* const observer : observers) observer->on_ready();
}

void QueuePairState::announce(Slot& slot) {
  if (slot.stage == Slot::Stage::done) queue.ready.remove(slot);
  slot.stage = Slot::Stage::done;
  make_ready(slot);
  queue.keep_readable();
}

Ticket QueuePairState::complete_at_once(Operation operation, std::uint64_t tag) {
  Slot& slot = sends.take(operation, tag, 0);
  announce(slot);
  return slot.completion.ticket();
}

Completion QueuePairState::deliver(Slot* slot, const char* call) {
  if (slot == nullptr) {
    if (!queue.health) return Internals::failed(queue.health.error());
    return Internals::failed({call, ETIMEDOUT, "nothing completed before the deadline"});
  }
  Completion completion;
  queue.take(*slot, completion);
  // A caller that waits for one request sees no other completion, so tell it the cause.
  if (completion.error().code == ECANCELED && ended.code != 0) {
    Internals::set_error(completion, ended);
  }
  return completion;
}

Slot* QueuePairState::find_awaitable(Ticket ticket) {
  WorkQueue& home = (ticket.id & WorkQueue::receive_bit) != 0 ? own_receives : sends;
  Slot* const slot = home.find(ticket.id);
  return slot == nullptr || slot->silent || slot->stage == Slot::Stage::staged ? nullptr : slot;
}

Completion QueuePairState::wait(Ticket ticket, Deadline deadline) {
  Slot* const slot = find_awaitable(ticket);
  if (slot == nullptr) {
    return Internals::failed(
        {"wait", EINVAL, "the request is silent, not posted, or already delivered"});
  }
  const bool done = queue.wait_until([&] { return slot->stage == Slot::Stage::done; }, deadline);
  return deliver(done ? slot : nullptr, "wait");
}

Slot* QueuePairState::first_arrival() {
  Slot* slot = queue.ready.front();
  while (slot != nullptr && !(slot->owner == this && is_arrival(slot->completion.operation()))) {
    slot = slot->next;
  }
  return slot;
}

bool QueuePairState::has_news() {
  return first_arrival() != nullptr || (ended.code != 0 && native == nullptr);
}

Completion QueuePairState::next_message(Deadline deadline) {
  if (const Status ready = prepare_to_receive(); !ready) return Internals::failed(ready.error());
  queue.wait_until([&] { return has_news(); }, deadline);
  Slot* const found = first_arrival();
  if (found == nullptr && ended.code != 0) return Internals::failed(ended);
  return deliver(found, "next_message");
}

}  // namespace detail

Completion QueuePair::wait(const Result<Ticket>& request, Deadline deadline) {
  return request ? state().wait(*request, deadline) : detail::Internals::failed(request.error());
}

Completion QueuePair::next_message(Deadline deadline) { return state().next_message(deadline); }

}  // namespace weft::inline v1
