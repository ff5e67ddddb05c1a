#include "debug/lifetimes.hpp"

#include "abi/cm/handles.hpp"
#include "debug/room.hpp"

namespace weft::debug {
namespace {

using Entry = Ledger::Entry;
using rdma::EventChannelHandle;
using rdma::EventHandle;
using rdma::IdHandle;

/// Whether it was the program that asked for it, and not rdma_cm on the program's behalf.
bool is_the_programs(const Entry& entry, const Session& session) {
  if (as<ContextHandle>(entry) != nullptr) return entry.created.call == "ibv_open_device";
  if (as<EventHandle>(entry) != nullptr) return entry.created.call == "rdma_get_cm_event";
  if (const auto* const channel = as<EventChannelHandle>(entry)) return !channel->closed;
  return std::ranges::none_of(session.cm, [&](const abi::CmDefaults& defaults) {
    return entry.face == defaults.domain || entry.face == defaults.xrc_domain;
  });
}

/// The objects that the program made this one from, as far as its C structure tells.
std::array<const void*, 4> parents_of(const Entry& entry) {
  if (auto* const qp = as<QpHandle>(entry))
    return {qp->face()->pd, qp->face()->send_cq, qp->face()->recv_cq, qp->face()->srq};
  if (auto* const cq = as<CqHandle>(entry)) return {cq->face()->channel};
  if (auto* const srq = as<SrqHandle>(entry)) return {srq->face()->pd};
  if (auto* const region = as<RegionHandle>(entry)) return {region->face()->pd};
  if (auto* const window = as<WindowHandle>(entry)) return {window->face()->pd};
  if (auto* const address = as<AhHandle>(entry)) return {address->face()->pd};
  if (auto* const id = as<IdHandle>(entry)) return {id->face()->channel};
  return {};
}

std::string describe_leak(const Entry& first, std::size_t count) {
  EventHandle* const event = as<EventHandle>(first);
  const char* const remedy = event != nullptr                      ? "acknowledged"
                             : as<ContextHandle>(first) != nullptr ? "closed"
                             : as<RegionHandle>(first) != nullptr  ? "deregistered"
                                                                   : "destroyed";
  if (count > 1) return text("{} {}s were never {}", count, first.kind, remedy);
  return text("{} was never {}",
              event != nullptr ? rdma::event_str(event->face()->event) : describe(first), remedy);
}

std::uint32_t unacknowledged_of(const Entry& entry) {
  if (const IdHandle* const id = as<IdHandle>(entry)) return id->unacknowledged;
  return entry.handle->owned ? entry.handle->owned->unacknowledged.load() : 0;
}

std::string events(std::uint32_t count) { return text("{} event{}", count, count == 1 ? "" : "s"); }

}  // namespace

void report_leaks(Ledger& ledger, const Session& session, const verbs::Context* context) {
  struct Group {
    const Entry* first;
    std::size_t count = 0;
    std::uint32_t unacknowledged = 0;
  };
  std::vector<Group> groups;
  for (const Entry* const entry : ledger.living()) {
    const verbs::Object* const object = entry->handle->owned.get();
    if (context != nullptr && (object == nullptr || &object->context() != context)) continue;
    if (!is_the_programs(*entry, session)) continue;
    auto group = std::ranges::find_if(groups, [&](const Group& known) {
      return known.first->kind == entry->kind && known.first->created.stack == entry->created.stack;
    });
    if (group == groups.end()) group = groups.insert(group, {entry});
    ++group->count;
    if (object != nullptr) group->unacknowledged += object->unacknowledged;
  }
  for (const auto& [first, count, unacknowledged] : groups) {
    std::string message = describe_leak(*first, count);
    if (unacknowledged != 0)
      message += text(", with {} never acknowledged", events(unacknowledged));
    ledger.report(Mistake::leak, first->face, message);
  }
}

void report_bad_handle(Ledger& ledger, const void* face, const char* kind) {
  const Entry* const entry = ledger.find(face);
  if (entry == nullptr || entry->kind != kind || entry->handle != nullptr) {
    ledger.report_stranger(kind, face == nullptr
                                     ? text("the {} is null, which crashes on a real adapter", kind)
                                     : text("{} is not a live {} of this process", face, kind));
    return;
  }
  const Call* const call = CallScope::current();
  const bool again = call != nullptr && (*call)->role == CallInfo::destroys;
  ledger.report(again ? Mistake::double_destroy : Mistake::use_after_destroy, face,
                text("the {} has been {} already", kind,
                     kind == EventHandle::name ? "acknowledged" : "destroyed"));
}

void report_still_in_use(Ledger& ledger, const void* face) {
  const Entry* const subject = ledger.find(face);
  if (subject == nullptr) return;
  if (as<QpHandle>(*subject) != nullptr) {
    ledger.report(Mistake::wrong_order, face,
                  text("{} is still attached to a multicast group", describe(*subject)));
    return;
  }
  std::vector<const Entry*> users = ledger.living();
  std::erase_if(
      users, [&](const Entry* entry) { return std::ranges::count(parents_of(*entry), face) == 0; });
  const std::string by = users.empty() ? "another object"
                         : users.size() == 1
                             ? describe(*users[0])
                             : text("{} and {} more", describe(*users[0]), users.size() - 1);
  ledger.report(Mistake::wrong_order, face,
                text("{} is still used by {}, which must go first", describe(*subject), by),
                users.empty() ? nullptr : users[0]->face);
}

void report_blocked(Ledger& ledger, const void* face) {
  const Entry* const entry = ledger.find(face);
  if (entry == nullptr || entry->handle == nullptr) return;
  ledger.report(Mistake::blocked_destroy, face,
                text("this call is waiting for the program to acknowledge {} of {}",
                     events(unacknowledged_of(*entry)), describe(*entry)));
}

void check_id_is_bare(Ledger& ledger, const Entry& going) {
  IdHandle* const id = as<IdHandle>(going);
  const Entry* const qp = id == nullptr ? nullptr : ledger.find(id->face()->qp);
  if (qp == nullptr || as<QpHandle>(*qp) == nullptr || qp->serial < going.serial) return;
  ledger.report(Mistake::wrong_order, going.face,
                text("the rdma_cm id still has {}, which must go first", describe(*qp)), qp->face);
}

}  // namespace weft::debug
