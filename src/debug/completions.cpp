#include "debug/completions.hpp"

#include "abi/verbs_handles.hpp"
#include "debug/room.hpp"

namespace weft::debug {
namespace {

ibv_qp& face_of(verbs::QueuePair& qp) { return *static_cast<ibv_qp*>(qp.face); }

std::size_t signaled_and_unpolled(verbs::SendQueue& sends) {
  std::size_t count = 0;
  for (std::uint32_t index = sends.end() - sends.occupancy().used; index != sends.end(); ++index)
    count += sends[index].has(IBV_SEND_SIGNALED) ? 1 : 0;
  return count;
}

}  // namespace

void CompletionChecks::on_created(verbs::QueuePair& qp) {
  const ibv_qp& face = face_of(qp);
  if (face.srq == nullptr) return;
  const auto [outlet, first] = outlets_.try_emplace(face.srq, face.recv_cq);
  if (outlet->second != face.recv_cq) outlet->second = nullptr;
  if (first) add(face.recv_cq, receives_.outstanding(*ledger_.find(face.srq)->handle->owned));
}

void CompletionChecks::on_signaled_send(verbs::QueuePair& qp) { add(face_of(qp).send_cq, 1); }

void CompletionChecks::on_receive(verbs::Object& owner) {
  if (auto* const qp = dynamic_cast<verbs::QueuePair*>(&owner)) {
    add(face_of(*qp).recv_cq, 1);
  } else if (const auto outlet = outlets_.find(owner.face); outlet != outlets_.end()) {
    if (outlet->second != nullptr) add(outlet->second, 1);
  }
}

void CompletionChecks::on_polled(const verbs::CompletionQueue& cq) {
  if (std::size_t& bound = tallies_[cq.face].bound; bound != 0) --bound;
}

void CompletionChecks::forget(const void* face) {
  outlets_.erase(face);
  if (tallies_.erase(face) != 0)
    std::erase_if(outlets_, [&](const auto& outlet) { return outlet.second == face; });
}

void CompletionChecks::add(ibv_cq* cq, std::size_t count) {
  Tally& tally = tallies_[cq];
  const auto size = static_cast<std::size_t>(cq->cqe);
  if ((tally.bound += count) <= size || tally.reported) return;
  tally.bound = owed_to(cq);
  tally.reported = tally.bound > size;
  if (!tally.reported) return;
  ledger_.report(Mistake::small_cq, cq,
                 text("{} requests are outstanding on a CQ of {} entries, which overruns if they "
                      "complete or flush before a poll",
                      tally.bound, size));
}

std::size_t CompletionChecks::owed_to(const ibv_cq* cq) {
  std::size_t owed = 0;
  library.session->handles.for_each<QpHandle>([&](QpHandle& qp) {
    if (qp.face()->send_cq == cq) owed += signaled_and_unpolled(qp.object().sends());
    if (qp.face()->recv_cq == cq) owed += receives_.outstanding(qp.object());
  });
  for (const auto& [srq, outlet] : outlets_) {
    if (outlet == cq) owed += receives_.outstanding(*ledger_.find(srq)->handle->owned);
  }
  return owed;
}

}  // namespace weft::debug
