#include <set>

#include "abi/debug_hooks.hpp"
#include "abi/verbs_handles.hpp"
#include "base/reserve.hpp"
#include "cm/id.hpp"
#include "debug/attachment.hpp"
#include "debug/debugger.hpp"
#include "debug/lifetimes.hpp"
#include "debug/room.hpp"

namespace weft::debug {

constinit std::atomic<Debugger*> debugger{nullptr};

namespace {

constinit std::atomic<bool> settings_examined{false};
constinit const Debugger* inherited = nullptr;
constinit thread_local const CallScope* innermost = nullptr;

Checks* checks() {
  return watching() && debugger.load()->checks ? &*debugger.load()->checks : nullptr;
}

/// Bad settings are left to the call itself, which explains them.
void examine_settings() {
  if (settings_examined) return;
  const Result<Settings, std::string> settings = read_settings();
  if (!settings) return;
  inspect::set_quiet(settings->quiet);
  // A race detector needs the hooks of the data path too.
  if (settings->check || !settings->faults.empty() || race_detector::is_present())
    start_debugger(*settings);
  settings_examined = true;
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

CallScope::CallScope(Call call) : call_(call), outer_(std::exchange(innermost, this)) {}
CallScope::~CallScope() { innermost = outer_; }

const Call* CallScope::current() { return innermost == nullptr ? nullptr : &innermost->call_; }

const Call* CallScope::take_unplaced() {
  return innermost == nullptr || std::exchange(innermost->is_placed_, true) ? nullptr : current();
}

Status CallScope::admit() const {
  const bool starved = call_->role == CallInfo::creates && reserve::heap_is_exhausted();
  if (settings_examined && !watching() && !starved) return {};
  return locked([&]() -> Status {
    examine_settings();
    if (starved) return inspect::refuse(ENOMEM, "{}: the process is out of memory", call_->name);
    return watching() ? debugger.load()->admit(call_, "") : Status{};
  });
}

Status on_session_opened(Session& session) {
  session.attachment = std::make_shared<Attachment>(session);
  WEFT_CHECK(session.attachment->start_capture());
  if (!watching()) return {};
  session.adapter->device().engines.unify();
  debugger.load()->events.attach(*session.adapter);
  if (checks() == nullptr) return {};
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
}

void start_afresh() {
  if (watching()) inherited = debugger.exchange(nullptr);
  settings_examined = false;
}

void on_exit() {
  if (!watching()) return;
  if (checks() != nullptr && library.session != nullptr)
    report_leaks(checks()->ledger, *library.session, nullptr);
  debugger.load()->faults.report_unfired(debugger.load()->journal.write({"exit"}));
}

bool checking() { return checks() != nullptr; }

bool device_removed(std::string_view name) {
  return watching() && debugger.load()->events.is_removed(name);
}

Status admit_on(std::string_view device) {
  const Call* const call = CallScope::take_unplaced();
  return call != nullptr && !device.empty() ? debugger.load()->admit(*call, device) : Status{};
}

void on_created(const void* face, HandleBase& handle) {
  with_ledger([&](Ledger& ledger) { ledger.add(face, handle); });
}

void on_destroyed(const void* face, std::unique_ptr<HandleBase> handle) {
  if (handle->kind == QpHandle::name) on_reset(static_cast<QpHandle&>(*handle).object());
  Checks* const all = checks();
  const Ledger::Entry* const entry = all == nullptr ? nullptr : all->ledger.find(face);
  if (entry == nullptr) return;
  check_id_is_bare(all->ledger, *entry);
  if (handle->owned) all->receives.forget(*handle->owned);
  all->completions.forget(face);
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

void on_reset(verbs::QueuePair& qp) {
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
    if (refusal == ENOMEM) all->sends.check_signaling(qp);
  }
  for (std::uint32_t index = first; index != qp.sends().end(); ++index)
    debugger.load()->events.on_send(qp, qp.sends()[index]);
}

void on_receive_queued(verbs::Object& owner, const ibv_recv_wr& request) {
  race_detector::pass_on(owner.face);
  if (checks() == nullptr) return;
  checks()->receives.on_queued(owner, request);
  checks()->completions.on_receive(owner);
}

void on_polled(verbs::CompletionQueue& cq, verbs::Completion& completion) {
  verbs::QueuePair* const qp = cq.device().queue_pairs.find({completion.wc.qp_num});
  if (qp == nullptr) {
    // It has come by an XRC target of another process.
    if (checks() != nullptr) checks()->receives.on_polled(nullptr, completion);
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
      all->receives.on_polled(qp, completion);
    }
  }
  if (!sent) debugger.load()->events.on_receive(*qp, completion.wc);
}

}  // namespace weft::debug
