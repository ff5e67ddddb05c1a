#include "transport/ib/dispatcher.hpp"

#include "transport/ib/connection.hpp"
#include "transport/ib/datagram.hpp"

namespace weft::transport::ib {
namespace {

Drop deliver(verbs::QueuePair& qp, const wire::Run& run, Payload payload,
             const wire::Route* route) {
  qp.counters().count_received(run.length, run.packets());
  if (!qp.accepts_packets()) [[unlikely]] {
    return qp.state() == IBV_QPS_ERR ? Drop::in_error : Drop::not_ready;
  }
  const Drop drop = static_cast<Endpoint*>(qp.transport())->receive(run, payload, route);
  if (drop == Drop::wrong_type) [[unlikely]] {
    ++qp.counters().misaddressed;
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
