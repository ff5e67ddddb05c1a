#include "adapter/adapter.hpp"

namespace weft::adapter {

Result<std::unique_ptr<Adapter>> Adapter::open(Mutex& mutex, const Settings& settings) {
  Random random;
  WEFT_TRY(reactor, Reactor::create());
  WEFT_TRY(slot, link::local::claim_slot(link::local::Names(settings.fabric), random));
  auto adapter = std::make_unique<Adapter>(mutex, settings, std::move(reactor), std::move(slot));
  WEFT_CHECK(adapter->local_.start());
  WEFT_CHECK(adapter->progress_.start());
  return adapter;
}

Adapter::Adapter(Mutex& mutex, Settings settings, std::unique_ptr<Reactor> reactor,
                 link::local::SlotClaim slot)
    : settings_(std::move(settings)),
      reactor_(std::move(reactor)),
      addresses_(read_host_addresses()),
      device_(*this, describe_port(settings_, addresses_), slot.slot),
      engine_(device_, *reactor_),
      host_{.settings = settings_,
            .reactor = *reactor_,
            .random = device_.random,
            .counters = device_.counters,
            .sink = engine_,
            .agenda = device_.agenda,
            .on_backlog = [this] { progress_.on_backlog(); },
            .on_peer_gone = [this](wire::Slot peer) { connections_.on_peer_gone(peer); }},
      local_(host_, link::local::Names(settings_.fabric), std::move(slot)),
      router_(settings_, device_, addresses_, local_),
      connections_(device_, *reactor_, router_),
      progress_(mutex, *reactor_, device_.agenda, Links{local_}) {
  engine_.connect_to(router_, [this](std::span<const std::byte> mad, const wire::Route& route) {
    connections_.receive(mad, route);
  });
}

}  // namespace weft::adapter
