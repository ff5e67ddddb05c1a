#include "verbs/device.hpp"

namespace weft::verbs {

Device::Device(Backend& backend, Locks& locks, std::vector<Port> all_ports, wire::Slot slot)
    : backend(backend),
      locks(locks),
      ports(std::move(all_ports)),
      dialect(ports[0].dialect),
      infiniband(ports[0].infiniband),
      ports_differ(ports.size() > 1 && (infiniband || !ports[0].roams)),
      slot(slot) {}

const Port* Device::port_with(const IpAddress& gid) const {
  const auto found =
      std::ranges::find_if(ports, [&](const Port& port) { return port.index_of(gid).has_value(); });
  return found != ports.end() ? &*found : nullptr;
}

void Device::announce(const Port& port, ibv_event_type type) {
  for (Context* context : contexts) {
    if (&context->port() == &port) context->events().push({type, nullptr});
  }
}

inspect::Counters Device::total_counters() const {
  inspect::Counters sum = counters;
  engines.for_each([&](EngineCore& engine) {
    const Hold held(engine.mutex());
    sum += engine.counters;
    for (const Port& port : ports) sum += engine.port_counters[port.index];
  });
  return sum;
}

inspect::Counters Device::counters_of(const Port& port) const {
  if (ports.size() == 1) return total_counters();
  inspect::Counters sum;
  engines.for_each([&](EngineCore& engine) {
    const Hold held(engine.mutex());
    sum += engine.port_counters[port.index];
  });
  return sum;
}

Context::Context(Device& device, const Port& port, EventTokens tokens)
    : device_(device), port_(port), events_(std::move(tokens), device.locks.events) {
  device_.contexts.push_back(this);
}

Context::~Context() { std::erase(device_.contexts, this); }

}  // namespace weft::verbs
