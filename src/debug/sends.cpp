#include "debug/sends.hpp"

#include "abi/verbs_handles.hpp"
#include "debug/marks.hpp"
#include "debug/room.hpp"
#include "wire/crc32c.hpp"

namespace weft::debug {
namespace {

using verbs::QueuePair;
using verbs::Region;
using verbs::SendRequest;

std::string name_of(QueuePair& qp, const SendRequest& request) {
  return text("{} (wr_id {:#x}) on QP {:#x}", verbs::name_of_opcode(request.opcode), request.id,
              qp.number().value);
}

/// The key must have passed a check for local access.
const Region& region_of(QueuePair& qp, std::uint32_t key) {
  return *static_cast<const Region*>(qp.device().keys.find_by_index(key)->owner);
}

bool among_newest(QueuePair& qp, std::uint32_t index, std::uint32_t count) {
  return qp.sends().end() - index - 1 < count;
}

/// Through any of its engine's ports.
std::uint64_t bytes_received_by(QueuePair& qp) {
  std::uint64_t sum = 0;
  for (const verbs::Port& port : qp.device().ports)
    sum += qp.engine().port_counters[port.index].bytes_received;
  return sum;
}

/// Empty if a key does not fit.
Segments memory_of(QueuePair& qp, const SendRequest& request) {
  Segments memory;
  const bool fits =
      request.length <= wire::largest_message && qp.resolve(request, 0, request.length, memory);
  return fits ? memory : Segments{};
}

std::uint32_t unfinished(QueuePair& qp) { return qp.sends().end() - qp.sends().oldest(); }

/// Only the last one is news, since some programs post until they are refused, and then poll.
void explain_last_refusal(QueuePair& qp) {
  inspect::explain(
      "the last ibv_post_send on QP {:#x} gave ENOMEM: it has room for {} sends, and each keeps "
      "its place until ibv_poll_cq has returned its completion or a later one",
      qp.number().value, qp.sends().capacity());
}

}  // namespace

void SendChecks::on_queued(QueuePair& qp, std::uint32_t index) {
  const SendRequest& request = qp.sends()[index];
  check_signaling(qp);
  Queue& queue = queues_[&qp];
  queue.is_refused = false;
  queue.unsignaled = request.has(IBV_SEND_SIGNALED) ? 0 : queue.unsignaled + 1;
  queue.unanswered = std::min(queue.unanswered + 1, qp.sends().capacity());
  if (request.has(IBV_SEND_INLINE) || qp.state() >= IBV_QPS_SQE) return;
  check_key(qp, request);
  for (const ibv_sge& sge : request.sges())
    receives_.on_sent_from({sge.addr, sge.addr + sge.length});

  // A READ or an atomic may rightly change what the requests before and after it send.
  if (verbs::fetches(request.opcode)) {
    compare_all(qp);
    queue.last_fetch = index;
    add_targets(qp, index);
  } else if (!queue.last_fetch || !among_newest(qp, *queue.last_fetch, unfinished(qp))) {
    std::optional<Snapshot> snapshot = request.length != 0 ? look_at(qp, index) : std::nullopt;
    if (!snapshot) return;
    snapshot->posting = ledger_.posting_of(request.sges()[0].addr);
    queue.snapshots.push_back(*snapshot);
  }
}

void SendChecks::add_targets(QueuePair& qp, std::uint32_t index) {
  for (const Segment& segment : memory_of(qp, qp.sends()[index])) {
    if (segment.backing == no_memory) continue;
    const auto bytes = pin::Span::of(segment.data, segment.length);
    const Ledger::Posting posting = ledger_.posting_of(bytes.start);
    // iWARP hands the memory to a system call, which valgrind would report.
    const bool marks = posting.frame.slot == 0 && qp.device().dialect.has_packets;
    queues_[&qp].targets.push_back({index, bytes, posting, marks});
    if (marks) mark_as_lent(bytes);
  }
}

bool SendChecks::check_frame(QueuePair& qp, std::uint32_t index, const Ledger::Posting& posting) {
  if (!posting.frame.has_happened()) return false;
  ledger_.report_request(
      Mistake::stack_buffer, qp.face,
      text("the memory of {} lies in a function that has returned", name_of(qp, qp.sends()[index])),
      posting);
  return true;
}

void SendChecks::on_freeing(pin::Span block, const char* call) {
  const auto overlaps = [block](pin::Span bytes) {
    return bytes.start < block.end && block.start < bytes.end;
  };
  for (auto& entry : queues_) {
    QueuePair& qp = *entry.first;
    const auto report = [&](std::uint32_t index, const Ledger::Posting& posting) {
      // Of one that is not signaled, the program may have learnt the end in some other way.
      const SendRequest& request = qp.sends()[index];
      if (qp.state() >= IBV_QPS_SQE ||
          (!request.has(IBV_SEND_SIGNALED) && !among_newest(qp, index, unfinished(qp))))
        return;
      ledger_.report_request(
          Mistake::buffer_freed, qp.face,
          text("{} uses this block, and its completion has not been polled", name_of(qp, request)),
          posting, call);
    };
    std::erase_if(entry.second.snapshots, [&](const Snapshot& each) {
      const bool hit = std::ranges::any_of(
          memory_of(qp, qp.sends()[each.index]),
          [&](const Segment& part) { return overlaps(pin::Span::of(part.data, part.length)); });
      if (hit) report(each.index, each.posting);
      return hit;
    });
    std::erase_if(entry.second.targets, [&](const Target& each) {
      if (!overlaps(each.bytes)) return false;
      if (each.is_marked) mark_as_returned(each.bytes);
      report(each.index, each.posting);
      return true;
    });
  }
}

void SendChecks::forget(QueuePair& qp) {
  const auto node = queues_.extract(&qp);
  if (!node) return;
  if (node.mapped().is_refused) explain_last_refusal(qp);
  for (const Target& target : node.mapped().targets) {
    if (target.is_marked) mark_as_returned(target.bytes);
  }
}

void SendChecks::on_refused(QueuePair& qp) {
  check_signaling(qp);
  Queue& queue = queues_[&qp];
  const std::uint32_t depth = qp.sends().capacity();
  queue.is_refused = qp.sends().occupancy().used == depth && queue.unsignaled < depth;
}

void SendChecks::on_exit() {
  for (const auto& [qp, queue] : queues_) {
    if (queue.is_refused) explain_last_refusal(*qp);
  }
}

void SendChecks::check_signaling(QueuePair& qp) {
  const std::uint32_t depth = static_cast<QpStorage*>(qp.face)->send_depth;
  if (depth == 0 || queues_[&qp].unsignaled != depth || qp.state() >= IBV_QPS_SQE) return;
  ledger_.report(Mistake::never_signaled, qp.face,
                 text("QP {:#x} has room for {} sends, and that many in a row were not signaled, "
                      "so its queue is full for good; set IBV_SEND_SIGNALED on some",
                      qp.number().value, depth));
}

void SendChecks::check_key(QueuePair& qp, const SendRequest& request) {
  for (const ibv_sge& sge : request.sges()) {
    const auto grant =
        qp.device().keys.check({sge.lkey, verbs::local_read, sge.addr, 0, qp.protection()});
    if (!grant || region_of(qp, sge.lkey).lkey() == sge.lkey) continue;
    ledger_.report(Mistake::wrong_key, region_of(qp, sge.lkey).face,
                   text("{} has the region's rkey as its lkey, which works only where the two are "
                        "equal",
                        name_of(qp, request)));
  }
}

std::optional<SendChecks::Snapshot> SendChecks::look_at(QueuePair& qp, std::uint32_t index) {
  const SendRequest& request = qp.sends()[index];
  Segments memory;
  if (request.has(IBV_SEND_INLINE) || request.length > wire::largest_message ||
      !qp.resolve(request, 0, request.length, memory))
    return std::nullopt;

  Snapshot snapshot{.index = index, .bytes_received = bytes_received_by(qp)};
  for (const Segment& segment : memory) {
    if (segment.backing == no_memory) continue;
    const Region& region = region_of(qp, segment.key);
    constexpr std::uint32_t writable =
        IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND;
    snapshot.open_to_peers |= (region.range().access & writable) != 0 || receives_.claims(segment);
    for (std::size_t done = 0; done < segment.length; done += block_size) {
      const std::size_t size = std::min(block_size, segment.length - done);
      if (!drain(block_.data(), segment.part(done, size))) {
        ledger_.report(Mistake::unmapped, region.face,
                       text("the {} bytes at {} are unmapped, and {} is outstanding on them",
                            segment.length, static_cast<void*>(segment.data), name_of(qp, request)),
                       qp.face);
        return std::nullopt;
      }
      snapshot.digest = wire::crc32c(snapshot.digest, {block_.data(), size});
    }
  }
  return snapshot;
}

void SendChecks::compare(QueuePair& qp, const Snapshot& before) {
  if (check_frame(qp, before.index, before.posting)) return;
  const std::optional<Snapshot> now = look_at(qp, before.index);
  if (!now || now->digest == before.digest) return;
  // It may have been a peer that wrote there, in answer.
  if ((before.open_to_peers || now->open_to_peers) && now->bytes_received != before.bytes_received)
    return;
  const SendRequest& request = qp.sends()[before.index];
  const ibv_sge& first = *std::ranges::find_if(request.sges(), &ibv_sge::length);
  ledger_.report(Mistake::buffer_changed, region_of(qp, first.lkey).face,
                 text("the {} bytes of {} changed between its post and its completion",
                      request.length, name_of(qp, request)),
                 qp.face, &before.posting);
}

void SendChecks::compare_all(QueuePair& qp) {
  std::deque<Snapshot>& snapshots = queues_[&qp].snapshots;
  for (; !snapshots.empty(); snapshots.pop_front()) compare(qp, snapshots.front());
}

void SendChecks::on_polled(QueuePair& qp, const ibv_wc& wc) {
  std::deque<Snapshot>& snapshots = queues_[&qp].snapshots;
  const std::uint32_t unpolled = qp.sends().occupancy().used;
  for (; !snapshots.empty() && !among_newest(qp, snapshots.front().index, unpolled);
       snapshots.pop_front()) {
    if (wc.status == IBV_WC_SUCCESS) compare(qp, snapshots.front());
  }
  for (std::deque<Target>& targets = queues_[&qp].targets;
       !targets.empty() && !among_newest(qp, targets.front().index, unpolled);
       targets.pop_front()) {
    const Target& target = targets.front();
    if (target.is_marked) mark_as_returned(target.bytes);
    if (wc.status == IBV_WC_SUCCESS) check_frame(qp, target.index, target.posting);
  }
  if (wc.status == IBV_WC_LOC_PROT_ERR) look_at(qp, qp.sends().end() - unpolled - 1);
}

void SendChecks::on_answer(QueuePair& qp) {
  compare_all(qp);
  queues_[&qp].unanswered = 0;
}

void SendChecks::on_deregistering(const Region& region) {
  for (const auto& [qp, queue] : queues_) {
    for (std::uint32_t index = qp->sends().oldest(); index != qp->sends().end(); ++index) {
      const SendRequest& request = qp->sends()[index];
      if (request.has(IBV_SEND_INLINE) ||
          std::ranges::count(request.sges(), region.lkey(), &ibv_sge::lkey) == 0 ||
          (!verbs::fetches(request.opcode) && !among_newest(*qp, index, queue.unanswered)))
        continue;
      ledger_.report(Mistake::region_in_use, region.face,
                     text("{} uses this region and has not completed", name_of(*qp, request)),
                     qp->face);
      return;
    }
  }
}

}  // namespace weft::debug
