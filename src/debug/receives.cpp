#include "debug/receives.hpp"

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

}  // namespace

void ReceiveChecks::on_queued(verbs::Object& owner, const ibv_recv_wr& request) {
  const auto* const qp = dynamic_cast<QueuePair*>(&owner);
  if (qp != nullptr && qp->state() == IBV_QPS_ERR) return;
  auto* const srq = dynamic_cast<SharedReceiveQueue*>(&owner);
  if (srq != nullptr) shared_queues_[&srq->queue().occupancy()] = srq;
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
  if (found == claims_.end()) return claims_.emplace(start, wanted).second;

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
    if (--claims_.at(start).holders == 0) claims_.erase(start);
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

void ReceiveChecks::on_polled(QueuePair* qp, const verbs::Completion& completion) {
  const ibv_wc& wc = completion.wc;
  const auto shared = shared_queues_.find(completion.queue);
  if (shared == shared_queues_.end() && qp == nullptr) return;
  verbs::Object& owner = shared != shared_queues_.end() ? *shared->second : *qp;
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
  release(*receive);
  queue.erase(receive);
}

void ReceiveChecks::on_deregistering(const verbs::Region& region) {
  const verbs::Grant& grant = region.grant();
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
  if (auto* const srq = dynamic_cast<SharedReceiveQueue*>(&owner))
    shared_queues_.erase(&srq->queue().occupancy());
  if (const auto node = queues_.extract(&owner)) {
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
