#include "debug/ledger.hpp"

#include "abi/verbs_handles.hpp"
#include "debug/room.hpp"

namespace weft::debug {
namespace {

constexpr std::size_t most_graves = 16'384;

void add_trace(Finding& finding, const char* role, const Ledger::Moment& moment, const char* kind) {
  if (moment.stack == nullptr) return;
  finding.traces.push_back(
      {role, std::string(moment.call), kind, Stacks::frames_of(*moment.stack)});
}

}  // namespace

Ledger::Moment Ledger::now() {
  const Call* const call = CallScope::current();
  if (call == nullptr) return {};
  return {(*call)->name, &stacks_.here()};
}

void Ledger::add(const void* face, HandleBase& handle) {
  entries_[face] = {face, handle.kind, &handle, ++last_serial_, now()};
}

void Ledger::bury(const void* face, std::unique_ptr<HandleBase> handle) {
  const auto found = entries_.find(face);
  if (found == entries_.end()) return;
  QpHandle* const qp = as<QpHandle>(found->second);
  found->second.handle = nullptr;
  found->second.destroyed = now();

  Grave& grave = graves_.emplace_back(Grave{face});
  if (qp != nullptr) grave.belongings = std::move(qp->builder);
  grave.memory.reset(dynamic_cast<void*>(handle.get()));
  std::destroy_at(handle.release());
  if (graves_.size() > most_graves) {
    // A context that was opened before a fork can come back to life at the same address.
    if (const Entry* const oldest = find(graves_.front().face); oldest && !oldest->handle)
      entries_.erase(graves_.front().face);
    graves_.pop_front();
  }
}

const Ledger::Entry* Ledger::find(const void* face) const {
  const auto found = entries_.find(face);
  return found == entries_.end() ? nullptr : &found->second;
}

std::vector<const Ledger::Entry*> Ledger::living() const {
  std::vector<const Entry*> list;
  for (const auto& [face, entry] : entries_) {
    if (entry.handle != nullptr) list.push_back(&entry);
  }
  std::ranges::sort(list, {}, &Entry::serial);
  return list;
}

void Ledger::report(Mistake mistake, const void* face, const std::string& message,
                    const void* other, const Posting* posting) {
  if (const Entry* const subject = find(face))
    publish(mistake, subject->kind, message, {subject, other == face ? nullptr : find(other)},
            now(), posting != nullptr ? posting->moment : Moment{});
}

Ledger::Posting Ledger::posting_of(std::uintptr_t memory) {
  const Stacks::Site& site = stacks_.site_here();
  return {{(*CallScope::current())->name, site.stack}, site.return_above(memory)};
}

void Ledger::report_request(Mistake mistake, const void* face, const std::string& message,
                            const Posting& posting, const char* culprit) {
  if (const Entry* const subject = find(face)) {
    publish(mistake, subject->kind, message, {subject},
            culprit != nullptr ? Moment{culprit, &stacks_.here()} : now(), posting.moment);
  }
}

void Ledger::report_stranger(const char* kind, const std::string& message) {
  publish(Mistake::bad_handle, kind, message, {nullptr}, now(), {});
}

void Ledger::publish(Mistake mistake, const char* kind, const std::string& message,
                     std::initializer_list<const Entry*> cited, const Moment& moment,
                     const Moment& posted) {
  const Entry* const subject = *cited.begin();
  // One block can hold the buffers of many posts.
  const void* const origin = mistake == Mistake::buffer_freed ? nullptr
                             : posted.stack != nullptr        ? posted.stack
                             : subject != nullptr             ? subject->created.stack
                                                              : nullptr;
  // Leaks come grouped already, and one object can leak both itself and its events.
  if (mistake != Mistake::leak &&
      !reported_.emplace(mistake, moment.call, moment.stack, origin, kind).second)
    return;

  Finding finding{.kind = std::string(mistakes[static_cast<std::size_t>(mistake)].name),
                  .call = std::string(moment.call),
                  .object = kind,
                  .message = message};
  if (mistake == Mistake::leak && moment.call.empty()) finding.call = "exit";
  add_trace(finding, "found", moment, "");
  add_trace(finding, "posted", posted, "request");
  for (const Entry* const entry : cited) {
    if (entry == nullptr) continue;
    add_trace(finding, "destroyed", entry->destroyed, entry->kind);
    add_trace(finding, "created", entry->created, entry->kind);
  }
  journal_.publish(std::move(finding));
}

std::string describe(const Ledger::Entry& entry) {
  if (const QpHandle* const qp = as<QpHandle>(entry))
    return text("QP {:#x}", qp->object().number().value);
  if (const RegionHandle* const region = as<RegionHandle>(entry)) {
    const verbs::Region::Range& range = region->object().range();
    if (range.memory != nullptr)
      return text("the memory region of {} bytes at {}", range.length, range.memory);
  }
  return text("the {}", entry.kind);
}

}  // namespace weft::debug
