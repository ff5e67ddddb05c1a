#include "transport/ib/dispatcher.hpp"

#include "inspect/explain.hpp"
#include "transport/ib/connection.hpp"
#include "transport/ib/datagram.hpp"

namespace weft::transport::ib {
namespace {

/// A reliable sender finds out by itself.
[[gnu::cold, gnu::noinline]] void explain_drop(const verbs::Device& device, const wire::Run& run,
                                               const char* reason) {
  if (!device.explains_drops || wire::is_reliable(run.service)) return;
  inspect::explain("a {} for QP {:#x} was dropped: {}",
                   run.service == wire::Service::ud ? "datagram" : "UC message", run.dest_qp.value,
                   reason);
}

Drop deliver(verbs::QueuePair& qp, const wire::Run& run, Payload payload,
             const wire::Route* route) {
  qp.counters().count_received(run.length, run.packets());
  if (!qp.accepts_packets()) [[unlikely]] {
    const bool failed = qp.state() == IBV_QPS_ERR;
    explain_drop(qp.device(), run, failed ? "it is in the error state" : "it is not in RTR yet");
    return failed ? Drop::in_error : Drop::not_ready;
  }
  const Drop drop = static_cast<Endpoint*>(qp.transport())->receive(run, payload, route);
  if (drop == Drop::wrong_type) [[unlikely]] {
    ++qp.counters().misaddressed;
    explain_drop(qp.device(), run, "it is a QP of another type");
  }
  return drop;
}

}  // namespace

Result<std::unique_ptr<verbs::Transport>> Dispatcher::make_endpoint(verbs::QueuePair& qp) {
  if (qp.type() == IBV_QPT_UD) return {std::make_unique<DatagramEndpoint>(qp, network_)};
  WEFT_TRY(path, network_.connect(qp.route(), qp.number(), {qp.attributes().dest_qp_num}));
  return {std::make_unique<Connection>(qp, timers_, network_, turns_, std::move(path))};
}

void reroute(verbs::QueuePair& qp) {
  if (qp.type() != IBV_QPT_UD && qp.accepts_packets())
    static_cast<Connection*>(qp.transport())->reroute();
}

Drop Dispatcher::receive(const wire::Run& run, Payload payload, const wire::Route* route) {
  verbs::QueuePair* const qp = device_.queue_pairs.find(run.dest_qp, engine_);
  if (qp != nullptr) [[likely]] {
    return deliver(*qp, run, payload, route);
  }
  if (run.service == wire::Service::ud && run.dest_qp == wire::multicast_qpn &&
      engine_.index() == 0) {
    receive_multicast(run, payload, *route);
    return Drop::none;
  }
  engine_.counters.count_received(run.length, run.packets());
  ++engine_.counters.misaddressed;
  explain_drop(device_, run,
               "this process has no QP of that number; it is wrong, or was destroyed");
  return Drop::no_such_qp;
}

void Dispatcher::receive_multicast(const wire::Run& run, Payload payload,
                                   const wire::Route& route) {
  const bool ours = device_.port_with(route.source) != nullptr;
  for (const verbs::Port& port : device_.ports) {
    const auto group = device_.groups.find({route.destination, port.index});
    const bool other_rail = route.rail != 0 && port.rail() != 0 && route.rail != port.rail();
    if (group == device_.groups.end() || other_rail || port.cut) continue;
    for (verbs::QueuePair* const qp : group->second) {
      const bool echo = ours && qp->number() == run.source_qp;
      if (!echo || qp->hears_own_multicast()) deliver(*qp, run, payload, &route);
      if (&qp->engine() != &engine_) qp->engine().agenda.run_all();
    }
  }
}

}  // namespace weft::transport::ib
