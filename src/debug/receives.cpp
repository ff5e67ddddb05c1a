#include "debug/receives.hpp"

#include "debug/marks.hpp"
#include "wire/crc32c.hpp"
#include "wire/grh.hpp"

namespace weft::debug {
namespace {

using verbs::QueuePair;
using verbs::SharedReceiveQueue;

/// Whether `test` holds for a queue pair that draws on the owner's receives.
template <class Test>
bool any_user(verbs::Object& owner, Test test) {
  if (auto* const qp = dynamic_cast<QueuePair*>(&owner)) return test(*qp);
  bool found = false;
  owner.device().queue_pairs.for_each(
      [&](QueuePair& qp) { found = found || (qp.receiver().shared() == &owner && test(qp)); });
  return found;
}

/// Of its first page's worth, which is what a program writes first. Nothing if it is unmapped.
std::optional<std::uint32_t> digest_of(pin::Span memory) {
  std::array<std::byte, 4096> copy;
  const std::span bytes(copy.data(), std::min<std::size_t>(copy.size(), memory.length()));
  if (!guarded_copy(bytes.data(), static_cast<std::byte*>(memory.data()), bytes.size()))
    return std::nullopt;
  return wire::crc32c(0, bytes);
}

}  // namespace

const verbs::Occupancy* occupancy_of(verbs::Object& owner) {
  if (auto* const qp = dynamic_cast<QueuePair*>(&owner)) return &qp->receives().occupancy();
  auto* const srq = dynamic_cast<SharedReceiveQueue*>(&owner);
  return srq != nullptr ? &srq->queue().occupancy() : nullptr;
}

void ReceiveChecks::on_queued(verbs::Object& owner, const ibv_recv_wr& request) {
  const auto* const qp = dynamic_cast<QueuePair*>(&owner);
  if (qp != nullptr && qp->state() == IBV_QPS_ERR) return;
  auto* const srq = dynamic_cast<SharedReceiveQueue*>(&owner);
  owners_[occupancy_of(owner)] = &owner;
  const verbs::Domain* const domain = qp != nullptr ? qp->protection() : srq->domain().protection();
  Receive receive{request.wr_id};
  for (const ibv_sge& sge : std::span(request.sg_list, request.num_sge)) {
    // Datagram receives often share one place for the GRH, which few programs read.
    const bool only_grh = &sge == request.sg_list && request.num_sge > 1 &&
                          sge.length <= sizeof(wire::Grh) &&
                          (qp == nullptr || qp->type() == IBV_QPT_UD);
    const auto grant =
        owner.device().keys.check({sge.lkey, verbs::local_write, sge.addr, sge.length, domain});
    if (!grant || (*grant)->backing == no_memory || sge.length == 0 || only_grh) continue;
    const auto start = reinterpret_cast<std::uintptr_t>(
        verbs::KeyTable::segment_of(**grant, sge.addr, sge.length).data);
    if (claim(start, {start + sge.length, request.wr_id, sge.lkey, &owner}))
      receive.claims.push_back(start);
  }
  queues_[&owner].push_back(std::move(receive));
}

ReceiveChecks::Claims::const_iterator ReceiveChecks::first_overlap(std::uintptr_t start,
                                                                   std::uintptr_t end) const {
  auto found = claims_.upper_bound(start);
  if (found != claims_.begin() && std::prev(found)->second.end > start) --found;
  return found != claims_.end() && found->first < end ? found : claims_.end();
}

bool ReceiveChecks::claim(std::uintptr_t start, const Claim& wanted) {
  auto found = first_overlap(start, wanted.end);
  while (found != claims_.end() && catch_up(*found->second.owner))
    found = first_overlap(start, wanted.end);
  if (found == claims_.end()) {
    Claim& fresh = claims_.emplace(start, wanted).first->second;
    fresh.posting = ledger_.posting_of(start);
    watch(start, fresh);
    return true;
  }
  for (auto other = claims_.find(found->first); other != claims_.end() && other->first < wanted.end;
       ++other) {
    stop_watching(other->first, other->second);
    other->second.is_exclusive = false;
  }

  // A program that cannot tell two receives apart is using their buffer as a sink, on purpose.
  const Claim& earlier = found->second;
  if (found->first == start && earlier.end == wanted.end && earlier.id == wanted.id) {
    if (earlier.owner == wanted.owner) ++claims_.at(start).holders;
    return earlier.owner == wanted.owner;
  }
  const std::uintptr_t shared = std::max(start, found->first);
  ledger_.report(Mistake::overlapping_receives, wanted.owner->face,
                 text("the receive with wr_id {:#x} shares {} bytes at {:#x} with the one with "
                      "wr_id {:#x}, which is still posted",
                      wanted.id, std::min(wanted.end, earlier.end) - shared, shared, earlier.id),
                 earlier.owner->face);
  return false;
}

void ReceiveChecks::release(const Receive& receive) {
  for (const std::uintptr_t start : receive.claims) {
    const auto claim = claims_.find(start);
    if (--claim->second.holders != 0) continue;
    stop_watching(start, claim->second);
    claims_.erase(claim);
  }
}

std::uint64_t ReceiveChecks::remote_writes(const verbs::Device& device) const {
  std::uint64_t sum = immediate_writes_;
  device.engines.for_each([&](const verbs::EngineCore& engine) {
    for (const verbs::Port& port : device.ports)
      sum += engine.port_counters[port.index].writes_landed;
  });
  return sum;
}

void ReceiveChecks::watch(std::uintptr_t start, Claim& claim) {
  if (!claim.is_exclusive) return;
  claim.digest = digest_of({start, claim.end});
  claim.remote_writes = remote_writes(claim.owner->device());
  // A frame that returns would leave its marks to the next.
  claim.is_marked = claim.posting.frame.slot == 0;
  if (claim.is_marked) mark_as_lent({start, claim.end});
}

void ReceiveChecks::stop_watching(std::uintptr_t start, Claim& claim) {
  claim.digest.reset();
  if (std::exchange(claim.is_marked, false)) mark_as_returned({start, claim.end});
}

void ReceiveChecks::examine(std::uintptr_t start, Claim& claim, const char* when) {
  const std::optional<std::uint32_t> before = claim.digest;
  stop_watching(start, claim);
  if (!before) return;
  const auto report = [&](Mistake mistake, const std::string& what) {
    claim.is_exclusive = false;
    ledger_.report_request(mistake, claim.owner->face,
                           text("the {} bytes at {:#x}, of the receive with wr_id {:#x}, {}",
                                claim.end - start, start, claim.id, what),
                           claim.posting);
  };
  if (claim.posting.frame.has_happened())
    return report(Mistake::stack_buffer, "lie in a function that has returned");
  const verbs::Device& device = claim.owner->device();
  const verbs::Grant* const grant = device.keys.find_by_index(claim.key);
  // Pages that have been replaced are another finding, and a peer's WRITE is none.
  if (grant == nullptr || grant->backing != on_demand_memory ||
      claim.remote_writes != remote_writes(device) ||
      digest_of({start, claim.end}).value_or(*before) == *before)
    return;
  report(Mistake::receive_changed, text("were written to {}", when));
}

ReceiveChecks::Receive* ReceiveChecks::find(const verbs::Occupancy& queue, std::uint64_t id,
                                            Receive::Stage stage) {
  const auto owner = owners_.find(&queue);
  if (owner == owners_.end()) return nullptr;
  std::deque<Receive>& receives = queues_[owner->second];
  // Those that have been claimed come first.
  const auto start = std::ranges::partition_point(
      receives, [](const Receive& each) { return each.stage != Receive::posted; });
  const auto is_it = [&](const Receive& each) { return each.id == id && each.stage == stage; };
  if (stage == Receive::posted) return start != receives.end() && is_it(*start) ? &*start : nullptr;
  const auto found = std::find_if(std::reverse_iterator(start), receives.rend(), is_it);
  return found != receives.rend() ? &*found : nullptr;
}

void ReceiveChecks::on_claimed(const verbs::Occupancy& queue, std::uint64_t id) {
  Receive* const receive = find(queue, id, Receive::posted);
  if (receive == nullptr) return;
  receive->stage = Receive::filling;
  for (const std::uintptr_t start : receive->claims) {
    Claim& claim = claims_.at(start);
    const auto* const qp = dynamic_cast<QueuePair*>(claim.owner);
    // A flush writes nothing.
    if (qp != nullptr && qp->state() == IBV_QPS_ERR) stop_watching(start, claim);
    examine(start, claim, "while it was posted");
  }
}

void ReceiveChecks::on_completed(const verbs::Completion& completion) {
  Receive* const receive = find(*completion.queue, completion.wc.wr_id, Receive::filling);
  if (receive == nullptr) return;
  receive->stage = Receive::complete;
  immediate_writes_ += completion.wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM ? 1 : 0;
  if (completion.wc.status != IBV_WC_SUCCESS || completion.wc.opcode != IBV_WC_RECV) return;
  for (const std::uintptr_t start : receive->claims) watch(start, claims_.at(start));
}

void ReceiveChecks::on_sent_from(pin::Span bytes) {
  for (auto found = first_overlap(bytes.start, bytes.end);
       found != claims_.end() && found->first < bytes.end; ++found) {
    Claim& claim = claims_.at(found->first);
    stop_watching(found->first, claim);
    claim.is_exclusive = false;
  }
}

void ReceiveChecks::on_freeing(pin::Span block, const char* call) {
  for (auto found = first_overlap(block.start, block.end); found != claims_.end();) {
    const std::uintptr_t start = found->first;
    Claim& claim = claims_.at(start);
    if (catch_up(*claim.owner)) {
      found = first_overlap(block.start, block.end);
      continue;
    }
    stop_watching(start, claim);
    claim.is_exclusive = false;
    // Once its region has gone, no message can reach it.
    if (claim.owner->device().keys.find_by_index(claim.key) != nullptr &&
        any_user(*claim.owner, [](QueuePair& qp) { return qp.accepts_packets(); })) {
      ledger_.report_request(
          Mistake::buffer_freed, claim.owner->face,
          text(
              "the receive with wr_id {:#x} is still posted on this block; poll its completion, or "
              "destroy the queue pair, first",
              claim.id),
          claim.posting, call);
    }
    found = claim.end < block.end ? first_overlap(claim.end, block.end) : claims_.end();
  }
}

bool ReceiveChecks::catch_up(verbs::Object& owner) {
  std::deque<Receive>& queue = queues_[&owner];
  const auto* const qp = dynamic_cast<QueuePair*>(&owner);
  // Destroying a queue pair discards its completions, and so ends receives of its SRQ.
  const std::size_t left = qp == nullptr
                               ? static_cast<SharedReceiveQueue&>(owner).queue().occupancy().used
                           : qp->state() == IBV_QPS_ERR ? 0
                                                        : queue.size();
  const bool behind = queue.size() > left;
  for (; queue.size() > left; queue.pop_front()) release(queue.front());
  return behind;
}

void ReceiveChecks::on_polled(const verbs::Completion& completion) {
  const ibv_wc& wc = completion.wc;
  const auto known = owners_.find(completion.queue);
  if (known == owners_.end()) return;
  verbs::Object& owner = *known->second;
  std::deque<Receive>& queue = queues_[&owner];
  const auto receive = std::ranges::find(queue, wc.wr_id, &Receive::id);
  if (receive == queue.end()) return;
  if (wc.status != IBV_WC_SUCCESS && wc.status != IBV_WC_WR_FLUSH_ERR) {
    for (const std::uintptr_t start : receive->claims) {
      const Claim& claim = claims_.at(start);
      const verbs::Grant* const grant = owner.device().keys.find_by_index(claim.key);
      if (grant == nullptr || (grant->rights & verbs::local_read) == 0 ||
          fault_in(reinterpret_cast<void*>(start), claim.end - start, true))
        continue;
      ledger_.report(Mistake::unmapped, static_cast<verbs::Region*>(grant->owner)->face,
                     text("the {} bytes at {:#x} were unmapped while the receive with wr_id {:#x} "
                          "was posted on them",
                          claim.end - start, start, wc.wr_id),
                     owner.face);
    }
  }
  for (const std::uintptr_t start : receive->claims)
    examine(start, claims_.at(start),
            "after its message had come, and before its completion was polled");
  release(*receive);
  queue.erase(receive);
}

void ReceiveChecks::on_deregistering(const verbs::Region& region) {
  const verbs::Grant& grant = region.grant();
  for (auto found = claims_.lower_bound(grant.memory);
       found != claims_.end() && found->first - grant.memory < grant.length; ++found) {
    if (found->second.key == region.lkey()) stop_watching(found->first, found->second);
  }
  std::set<const verbs::Object*> harmless;
  for (auto found = claims_.lower_bound(grant.memory);
       found != claims_.end() && found->first - grant.memory < grant.length;) {
    const auto [start, claim] = *found++;
    if (claim.key != region.lkey() || harmless.contains(claim.owner)) continue;
    if (catch_up(*claim.owner)) {
      found = claims_.lower_bound(start);
    } else if (!any_user(*claim.owner, [](QueuePair& qp) { return qp.accepts_packets(); })) {
      harmless.insert(claim.owner);
    } else {
      ledger_.report(
          Mistake::region_in_use, region.face,
          text("the receive with wr_id {:#x} is still posted on this region, and a "
               "message can still arrive; destroy the queue pair or move it to ERR first",
               claim.id),
          claim.owner->face);
      return;
    }
  }
}

void ReceiveChecks::forget(verbs::Object& owner) {
  if (const auto node = queues_.extract(&owner)) {
    owners_.erase(occupancy_of(owner));
    for (const Receive& receive : node.mapped()) release(receive);
  }
}

std::size_t ReceiveChecks::outstanding(verbs::Object& owner) {
  catch_up(owner);
  return queues_[&owner].size();
}

bool ReceiveChecks::claims(const Segment& memory) const {
  const auto start = reinterpret_cast<std::uintptr_t>(memory.data);
  return first_overlap(start, start + memory.length) != claims_.end();
}

}  // namespace weft::debug
