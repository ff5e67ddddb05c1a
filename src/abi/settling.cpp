#include "abi/settling.hpp"

#include <thread>

#include "verbs/region.hpp"

namespace weft::abi {
namespace {

using namespace std::chrono_literals;
using verbs::QueuePair;
using verbs::SendRequest;

/// The requests of one queue pair that lie before `end`.
struct Awaited {
  wire::Qpn qp;
  std::uint32_t end;
};

/// Zero once there is nothing to wait for.
Duration patience_for(const Awaited& awaited) {
  QueuePair* const qp = library.session->adapter->device().queue_pairs.find(awaited.qp);
  if (qp == nullptr) return {};
  const verbs::Custody custody(*qp);
  if (qp->state() != IBV_QPS_RTS) return {};
  const verbs::SendQueue& sends = qp->sends();
  const bool outstanding = awaited.end - sends.oldest() - 1 < sends.end() - sends.oldest();
  return outstanding ? qp->transport()->patience() : Duration{};
}

/// `only` is the one engine whose requests matter, or null. Their responders may be on any other.
template <class Concerns>
void settle(Lock& held, verbs::EngineCore* only, Concerns concerns) {
  std::vector<Awaited> all;
  const auto note = [&](QueuePair& qp) {
    for (std::uint32_t end = qp.sends().end(); end != qp.sends().oldest(); --end) {
      if (concerns(qp, qp.sends()[end - 1])) return all.push_back({qp.number(), end});
    }
  };
  const Session* const session = library.session;
  session->adapter->device().engines.for_each([&](verbs::EngineCore& engine) {
    if (only != nullptr && only != &engine) return;
    const Hold visiting(engine.mutex());
    engine.for_each_sender(note);
  });
  for (const Instant start = Clock::now(); library.session == session;) {
    session->adapter->catch_up(nullptr);
    const Duration waited = Clock::now() - start;
    std::erase_if(all, [&](const Awaited& each) { return patience_for(each) <= waited; });
    if (all.empty()) return;
    // A peer that polls answers before a sleep could begin. A long wait is overshot by a sixteenth.
    constexpr Duration shortest_nap = 50us;
    held.unlock();
    if (waited < shortest_nap) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::max(shortest_nap, waited / 16));
    }
    held.lock();
  }
}

}  // namespace

void catch_up(const verbs::Object& object) {
  library.session->adapter->catch_up(object.guardian());
}

void settle_queue_pair(const QueuePair& qp, Lock& held) {
  settle(held, &qp.engine(),
         [&](const QueuePair& each, const SendRequest&) { return &each == &qp; });
}

void settle_region(const verbs::Region& region, Lock& held) {
  settle(held, nullptr, [&](const QueuePair&, const SendRequest& request) {
    if (request.opcode == IBV_WR_BIND_MW) return request.binding.region_key == region.lkey();
    return !request.has(IBV_SEND_INLINE) &&
           std::ranges::count(request.sges(), region.lkey(), &ibv_sge::lkey) != 0;
  });
}

void settle_context(const verbs::Context& context, Lock& held) {
  settle(held, nullptr,
         [&](const QueuePair& each, const SendRequest&) { return &each.context() == &context; });
}

}  // namespace weft::abi
