#include "debug/debugger.hpp"

#include <unistd.h>

#include "abi/verbs_handles.hpp"
#include "debug/room.hpp"

namespace weft::debug {
namespace {

/// As the kernel counts them: whole pages, and again for each region that covers them.
std::uint64_t pinned_bytes(const void* start, std::uint64_t length) {
  const std::uint64_t page = sysconf(_SC_PAGESIZE);
  return (reinterpret_cast<std::uintptr_t>(start) % page + length + page - 1) / page * page;
}

}  // namespace

Debugger::Debugger(const Settings& settings, const Debugger* inherited)
    : journal(settings), faults(settings, journal), inherited(inherited) {
  if (settings.check) checks.emplace(stacks, journal);
  if (settings.worst_case)
    worst_case.emplace(settings.seed.value_or(Random().next64()) + journal.process_number());
  if (settings.trace || !settings.trace_file.empty()) tracer.emplace(settings);
}

void Debugger::on_claimed(const verbs::Occupancy& queue, std::uint64_t id) {
  if (checks) checks->receives.on_claimed(queue, id);
}

void Debugger::on_completed(const verbs::Completion& completion) {
  if (checks) checks->receives.on_completed(completion);
}

bool Debugger::may_announce_old(verbs::CompletionQueue& cq) {
  if (checks && !worst_case) checks->portability.on_announcing_old(cq);
  return !worst_case;
}

bool Debugger::defers_event(verbs::CompletionQueue& cq) {
  if (worst_case) worst_case->announce_later(cq);
  return worst_case.has_value();
}

bool Debugger::defers_answer(Task& answer) {
  if (worst_case) worst_case->answer_later(answer);
  return worst_case.has_value();
}

Trace Debugger::trace_of(Call call) {
  return {"failed", std::string(call->name), "", Stacks::frames_of(stacks.here())};
}

Status Debugger::admit(Call call, std::string_view device) {
  if (events.is_removed(device) && call->role < CallInfo::drains && call != "ibv_get_device_list") {
    return inspect::refuse(call->name.starts_with("rdma_") ? ENODEV : EIO,
                           "{}: a fault has removed the device, and only teardown works",
                           call->name);
  }
  if (device.empty() && call->role == CallInfo::creates && journal.takes_census())
    journal.write(
        {"call",
         {{"name", call->name}, {"site", reinterpret_cast<std::uintptr_t>(&stacks.here())}}});
  Fault* const fault = faults.choose(
      [&](const Fault& each) { return each.spec().call == call && each.spec().device == device; });
  if (fault == nullptr) return {};
  faults.note_fired(*fault, [&] { return trace_of(call); });
  const FaultSpec& spec = fault->spec();
  return inspect::refuse(spec.error, "{} fails with {}, by the fault '{}'", call->name,
                         errno_name(spec.error), spec.text);
}

Status Debugger::admit_pinning(const void* start, std::uint64_t length,
                               const verbs::Region* replaced) {
  for (Fault& fault : faults.all()) {
    if (fault.spec().kind != FaultKind::memlock || !fault.chooses()) continue;
    std::uint64_t pinned = 0;
    library.session->handles.for_each<RegionHandle>([&](RegionHandle& handle) {
      const verbs::Region& region = handle.object();
      if (&region != replaced && region.pins_pages())
        pinned += pinned_bytes(region.range().memory, region.range().length);
    });
    const std::uint64_t wanted = pinned_bytes(start, length);
    if (pinned + wanted <= fault.spec().limit) continue;
    faults.note_fired(fault);
    return inspect::refuse(ENOMEM,
                           "a region needs {} bytes of locked memory, and {} are in use, which "
                           "passes the limit of the fault '{}'",
                           wanted, pinned, fault.spec().text);
  }
  return {};
}

}  // namespace weft::debug
