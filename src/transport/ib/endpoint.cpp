#include "transport/ib/endpoint.hpp"

#include "transport/ib/connection.hpp"
#include "transport/ib/datagram.hpp"

namespace weft::transport::ib {
namespace {

Drop deliver(verbs::QueuePair& qp, const wire::Run& run, Payload payload,
             const wire::Route* route) {
  if (!qp.accepts_packets()) [[unlikely]] {
    return qp.state() == IBV_QPS_ERR ? Drop::in_error : Drop::not_ready;
  }
  const Drop drop = static_cast<Endpoint*>(qp.transport())->receive(run, payload, route);
  if (drop == Drop::wrong_type) [[unlikely]] {
    ++qp.device().counters.misaddressed;
  }
  return drop;
}

}  // namespace

Result<std::unique_ptr<verbs::Transport>> Engine::make_endpoint(verbs::QueuePair& qp) {
  if (qp.type() == IBV_QPT_UD) return {std::make_unique<DatagramEndpoint>(qp, *network_)};
  WEFT_TRY(path, network_->connect(qp.route(), {qp.attributes().dest_qp_num}));
  return {std::make_unique<Connection>(qp, timers_, *network_, std::move(path))};
}

void Engine::reroute() {
  device_.queue_pairs.for_each([](verbs::QueuePair& qp) {
    if (qp.type() != IBV_QPT_UD && qp.accepts_packets())
      static_cast<Connection*>(qp.transport())->reroute();
  });
}

Drop Engine::receive(const wire::Run& run, Payload payload, const wire::Route* route) {
  if (route == nullptr && run.service == wire::Service::rc &&
      run.operation == wire::Operation::send) [[likely]] {
    verbs::QueuePair* const qp = device_.queue_pairs.find(run.dest_qp);
    if (qp != nullptr && qp->type() == IBV_QPT_RC && qp->accepts_packets() &&
        static_cast<Connection*>(qp->transport())->take_brief(run, payload)) [[likely]] {
      return Drop::none;
    }
  }
  return receive_any(run, payload, route);
}

Drop Engine::receive_any(const wire::Run& run, Payload payload, const wire::Route* route) {
  device_.counters.count_received(run.length, run.packets());
  verbs::QueuePair* const qp = device_.queue_pairs.find(run.dest_qp);
  if (qp == nullptr) [[unlikely]] {
    return receive_special(run, payload, route);
  }
  return deliver(*qp, run, payload, route);
}

Drop Engine::receive_special(const wire::Run& run, Payload payload, const wire::Route* route) {
  const bool datagram = run.service == wire::Service::ud;
  if (datagram && run.dest_qp == wire::multicast_qpn) {
    const auto group = device_.groups.find(route->destination);
    if (group == device_.groups.end()) return Drop::none;
    const bool ours = device_.port.index_of(route->source).has_value();
    for (verbs::QueuePair* const qp : group->second) {
      const bool echo = ours && qp->number() == run.source_qp;
      if (!echo || qp->hears_own_multicast()) deliver(*qp, run, payload, route);
    }
    return Drop::none;
  }
  if (datagram && run.dest_qp == wire::management_qpn && run.qkey == wire::management_qkey) {
    on_management_({payload.data(), run.length}, *route);
    return Drop::none;
  }
  ++device_.counters.misaddressed;
  return Drop::no_such_qp;
}

}  // namespace weft::transport::ib
