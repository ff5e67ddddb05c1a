#include "adapter/distributor.hpp"

namespace weft::adapter {

using engine::Engine;
using transport::Drop;

Drop Distributor::receive(const wire::Run& run, transport::Payload payload,
                          const wire::Route* route) {
  if (!device_.dialect.has_packets) return Drop::wrong_type;
  if (run.service == wire::Service::ud && run.dest_qp == wire::management_qpn &&
      run.qkey == wire::management_qkey) {
    device_.counters.count_received(run.length, run.packets());
    connections_.receive({payload.data(), run.length}, *route);
    return Drop::none;
  }
  verbs::EngineCore* const owner = device_.queue_pairs.engine_of(run.dest_qp);
  Engine& engine = Engine::of(owner != nullptr ? *owner : device_.engines.first());
  // Under one lock the caller may be that engine's link, in the middle of a batch.
  std::optional<verbs::Visit> visit;
  if (!device_.engines.unified()) visit.emplace(engine);
  return engine.dispatcher().receive(run, payload, route);
}

link::local::Link* Distributor::link_for(wire::Block block) {
  verbs::EngineCore* const owner = device_.queue_pairs.engine_for(block);
  return owner != nullptr ? &Engine::of(*owner).local() : nullptr;
}

void Distributor::for_each_link(const std::function<void(link::local::Link&)>& visit) {
  device_.engines.for_each([&](verbs::EngineCore& engine) { visit(Engine::of(engine).local()); });
}

void Distributor::on_management(const wire::Mad& mad, const wire::Route& route) {
  entry_.sink->receive(wire::management_run, transport::Payload(mad.data()), &route);
}

}  // namespace weft::adapter
