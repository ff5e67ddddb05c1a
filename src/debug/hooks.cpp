#include <set>

#include "abi/debug_hooks.hpp"
#include "abi/verbs_handles.hpp"
#include "cm/id.hpp"
#include "debug/attachment.hpp"
#include "debug/debugger.hpp"
#include "debug/lifetimes.hpp"
#include "debug/phrases.hpp"
#include "debug/room.hpp"

namespace weft::debug {

constinit std::atomic<Debugger*> debugger{nullptr};

namespace {

constinit const Debugger* inherited = nullptr;

Checks* checks() {
  return watching() && debugger.load()->checks ? &*debugger.load()->checks : nullptr;
}

WorstCase* worst_case() {
  return watching() && debugger.load()->worst_case ? &*debugger.load()->worst_case : nullptr;
}

Tracer* tracer() {
  return watching() && debugger.load()->tracer ? &*debugger.load()->tracer : nullptr;
}

/// A completion comes after the post of its request, and a message after the post that sent it.
void order_after_posts(verbs::QueuePair& qp, bool sent, const ibv_wc& wc) {
  race_detector::take_up(qp.face);
  if (sent || !race_detector::is_present()) return;
  if (const auto* const shared = qp.receiver().shared()) race_detector::take_up(shared->face);
  const auto& all = qp.device().queue_pairs;
  if (qp.device().dialect.has_packets) {
    if (const verbs::QueuePair* const sender = all.find({wc.src_qp}))
      race_detector::take_up(sender->face);
    return;
  }
  // On iWARP only the ids know which queue pairs are connected.
  const cm::Id* own = nullptr;
  cm::Manager& ids = library.session->adapter->connections();
  ids.for_each([&](cm::Id& id) {
    if (id.connection().queue_pair() == qp.number()) own = &id;
  });
  ids.for_each([&](cm::Id& id) {
    const verbs::QueuePair* const sender = all.find(id.connection().queue_pair());
    if (own != nullptr && sender != nullptr && id.local().port == own->remote().port &&
        id.remote().port == own->local().port) {
      race_detector::take_up(sender->face);
    }
  });
}

/// Runs `report` under --check, and says whether it did.
template <class Report>
bool with_ledger(Report report) {
  if (checks() != nullptr) report(checks()->ledger);
  return checks() != nullptr;
}

}  // namespace

Debugger& start_debugger(const Settings& settings) {
  if (watching()) return *debugger;
  // Whoever sees that calls are watched must have the control lock.
  if (library.session != nullptr) library.session->adapter->device().engines.unify();
  auto* const fresh = new Debugger(settings, inherited);
  const Lock held(library.locks.events);
  library.unwatched = nullptr;
  debugger = fresh;
  return *debugger;
}

Status on_session_opened(Session& session) {
  session.attachment = std::make_shared<Attachment>(session);
  WEFT_CHECK(session.attachment->start_capture());
  if (!watching()) return {};
  session.adapter->device().engines.unify();
  debugger.load()->events.attach(*session.adapter);
  if (checks() != nullptr || worst_case() != nullptr) session.adapter->device().overseer = debugger;
  if (worst_case() != nullptr) {
    worst_case()->attach(session.adapter->reactor().timers());
    // The short path would answer a READ before it looked at the next request.
    session.adapter->instruments().see_packets = true;
  }
  if (checks() == nullptr) return {};
  session.adapter->device().explains_drops = true;
  session.adapter->device().keys.tell_keys_apart([](const verbs::Region& region) {
    checks()->ledger.report(Mistake::wrong_key, region.face,
                            text("a peer used the lkey {:#x} as an rkey, which works only where "
                                 "the two are equal; give it the rkey",
                                 region.lkey()));
  });
  session.adapter->device().on_stale_use = [reported = std::set<std::uint32_t>()](
                                               const verbs::Region& region,
                                               pin::Span bytes) mutable {
    // Once for each region, since the checks read the bytes too.
    if (!reported.insert(region.grant().key).second) return;
    checks()->ledger.report(
        Mistake::unmapped, region.face,
        text("the {} bytes at {:#x} were used after their pages had been unmapped or replaced; the "
             "region still has the old pages, so register the range again",
             bytes.length(), bytes.start));
  };
  return {};
}

void on_session_closing() {
  if (watching()) debugger.load()->events.detach();
  if (worst_case() != nullptr) worst_case()->detach();
}

void start_afresh() {
  if (watching()) inherited = debugger.exchange(nullptr);
  forget_settings();
}

void on_exit() {
  if (!watching()) return;
  if (checks() != nullptr && library.session != nullptr) {
    checks()->sends.on_exit();
    report_leaks(checks()->ledger, *library.session, nullptr);
  }
  debugger.load()->faults.report_unfired(debugger.load()->journal.write({"exit"}));
}

bool must_fail_its_run() { return watching() && debugger.load()->journal.has_missed_findings(); }

bool checking() { return checks() != nullptr; }

bool is_worst_case() { return worst_case() != nullptr; }

bool device_removed(std::string_view name) {
  return watching() && debugger.load()->events.is_removed(name);
}

void on_created(const void* face, HandleBase& handle) {
  // rdma_cm opens a context and a domain for itself, when it first needs them.
  if (CallScope::notes() != nullptr &&
      ((*CallScope::current())->name.starts_with("ibv_") ||
       (handle.kind != abi::ContextHandle::name && handle.kind != abi::DomainHandle::name)))
    note_result(phrases::portrait_of(handle));
  with_ledger([&](Ledger& ledger) { ledger.add(face, handle); });
}

void on_destroyed(const void* face, std::unique_ptr<HandleBase> handle) {
  if (handle->kind == QpHandle::name) on_reset(static_cast<QpHandle&>(*handle).object());
  if (worst_case() != nullptr) worst_case()->forget(handle->owned.get());
  if (tracer() != nullptr && handle->owned) tracer()->forget(*handle->owned);
  Checks* const all = checks();
  const Ledger::Entry* const entry = all == nullptr ? nullptr : all->ledger.find(face);
  if (entry == nullptr) return;
  check_id_is_bare(all->ledger, *entry);
  if (handle->owned) all->receives.forget(*handle->owned);
  all->completions.forget(face);
  all->portability.forget(handle->owned.get());
  all->ledger.bury(face, std::move(handle));
}

void on_deregistering(const verbs::Region& region) {
  if (checks() == nullptr || region.users() != 0) return;
  checks()->receives.on_deregistering(region);
  checks()->sends.on_deregistering(region);
}

void on_closing(const verbs::Context& context) {
  with_ledger([&](Ledger& ledger) { report_leaks(ledger, *library.session, &context); });
}

bool on_bad_handle(const void* face, const char* kind) {
  return with_ledger([&](Ledger& ledger) { report_bad_handle(ledger, face, kind); });
}

bool on_still_in_use(const void* face) {
  return with_ledger([&](Ledger& ledger) { report_still_in_use(ledger, face); });
}

bool on_blocked(const void* face) {
  return with_ledger([&](Ledger& ledger) { report_blocked(ledger, face); });
}

Status admit_pinning(const void* start, std::uint64_t length, const verbs::Region* replaced) {
  return watching() ? debugger.load()->admit_pinning(start, length, replaced) : Status{};
}

void on_created_qp(verbs::QueuePair& qp) {
  if (checks() != nullptr) checks()->completions.on_created(qp);
}

void on_modifying(const ibv_qp_attr& attributes, int mask) {
  if (CallScope::notes() != nullptr) note_argument(phrases::of(attributes, mask));
}

void on_modified(verbs::QueuePair& qp, int mask) {
  if (checks() != nullptr) checks()->portability.on_modified(qp, mask);
}

// The caller may be the loader, whose lock the holder of ours can need for a stack.
void on_freeing(pin::Span block, const char* call) noexcept try {
  if (checks() == nullptr || library.locks.caller_holds_any() || library.process != getpid())
    return;
  const int error = errno;
  const NoCancel guard;
  if (library.locks.control.try_lock_for(std::chrono::seconds{1})) {
    const Lock held(library.locks.control, std::adopt_lock);
    checks()->sends.on_freeing(block, call);
    checks()->receives.on_freeing(block, call);
  }
  errno = error;
} catch (const std::exception&) {
  // A finding is lost.
}

void on_awaiting_event(const verbs::Object& channel) {
  library.session->attachment->sleepers().note_sleeper();
  if (checks() != nullptr) checks()->portability.on_awaiting_event(channel);
}

void on_event_taken() {
  if (worst_case() != nullptr) worst_case()->show_all();
}

void on_reset(verbs::QueuePair& qp) {
  if (tracer() != nullptr) tracer()->forget(qp);
  if (watching()) debugger.load()->events.forget(qp);
  if (checks() == nullptr) return;
  checks()->sends.forget(qp);
  checks()->receives.forget(qp);
}

void on_sends_queued(verbs::QueuePair& qp, std::uint32_t first, int refusal) {
  race_detector::pass_on(qp.face);
  if (Checks* const all = checks()) {
    for (std::uint32_t index = first; index != qp.sends().end(); ++index) {
      all->sends.on_queued(qp, index);
      if (qp.sends()[index].has(IBV_SEND_SIGNALED)) all->completions.on_signaled_send(qp);
    }
    if (refusal == ENOMEM) all->sends.on_refused(qp);
  }
  for (std::uint32_t index = first; index != qp.sends().end(); ++index) {
    if (tracer() != nullptr) tracer()->on_send(qp, qp.sends()[index]);
    debugger.load()->events.on_send(qp, qp.sends()[index]);
  }
}

void ring_doorbell(verbs::QueuePair& qp) {
  worst_case() != nullptr ? worst_case()->ring_later(qp) : qp.ring_doorbell();
}

std::uint32_t admit_completions(verbs::CompletionQueue& cq, std::uint32_t present) {
  if (checks() != nullptr) checks()->portability.on_polling(cq);
  if (present != 0 && CallScope::notes() != nullptr)
    note_argument(text("cq {}", static_cast<ibv_cq*>(cq.face)->handle));
  return worst_case() != nullptr ? worst_case()->admit(cq, present) : present;
}

void on_receive_queued(verbs::Object& owner, const ibv_recv_wr& request) {
  race_detector::pass_on(owner.face);
  if (tracer() != nullptr) tracer()->on_receive(owner, request);
  if (checks() == nullptr) return;
  checks()->receives.on_queued(owner, request);
  checks()->completions.on_receive(owner);
}

void on_polled(verbs::CompletionQueue& cq, verbs::Completion& completion) {
  verbs::QueuePair* const qp = cq.device().queue_pairs.find({completion.wc.qp_num});
  if (qp == nullptr) {
    // It has come by an XRC target of another process.
    if (checks() != nullptr) checks()->receives.on_polled(completion);
    if (tracer() != nullptr) tracer()->on_polled(nullptr, completion, false);
    return;
  }
  const bool sent = completion.queue == &qp->sends().occupancy();
  order_after_posts(*qp, sent, completion.wc);
  if (Checks* const all = checks()) {
    all->completions.on_polled(cq);
    if (sent) {
      all->sends.on_polled(*qp, completion.wc);
    } else {
      if (completion.wc.status == IBV_WC_SUCCESS) all->sends.on_answer(*qp);
      all->receives.on_polled(completion);
    }
  }
  if (!sent) debugger.load()->events.on_receive(*qp, completion.wc);
  if (tracer() != nullptr) tracer()->on_polled(qp, completion, sent);
  if (checks() != nullptr || worst_case() != nullptr) spoil_if_failed(completion.wc);
}

}  // namespace weft::debug
