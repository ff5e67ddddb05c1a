#include "adapter/adapter.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include "base/no_cancel.hpp"
#include "cm/id.hpp"
#include "cm/iwarp_connection.hpp"
#include "inspect/explain.hpp"

namespace weft::adapter {

using engine::Engine;

Result<std::unique_ptr<Adapter>> Adapter::open(Locks& locks, const Settings& settings) {
  WEFT_TRY(reactor, Reactor::create());
  Result<fabric::Place> place =
      fabric::claim_place(fabric::Names(settings.fabric), settings.may_use_roce());
  if (!place && place.error().value == EADDRINUSE) {
    return inspect::refuse(EUSERS, "all {} places on this fabric are taken; use another --fabric",
                           fabric::last_slot - fabric::first_slot + 1);
  }
  if (!place) return fail(place.error());
  // Watching starts first, so that no change falls between the two.
  WEFT_TRY(changes, AddressWatcher::subscribe());
  WEFT_TRY(survey, survey_host(settings));
  WEFT_TRY(ports, make_ports(settings, survey));
  if (const verbs::Port& first = ports[0]; first.roams && first.is_down()) {
    inspect::explain("{} is down, since {} has no carrier; --devices lo needs no network",
                     first.name, first.interface);
  }
  auto adapter = std::make_unique<Adapter>(locks, settings, std::move(reactor), *place,
                                           std::move(changes), survey, std::move(ports));
  WEFT_CHECK(adapter->watcher_.start());
  WEFT_CHECK(adapter->switchboard_.listen(std::move(place->slot)));
  adapter->device_.engines.first();
  // Each stream is a descriptor and so is each engine, and 1,000 streams must fit the usual limit.
  if (rlimit files{};
      !adapter->device_.dialect.has_packets && getrlimit(RLIMIT_NOFILE, &files) == 0)
    adapter->device_.engines.limit_to(files.rlim_cur / 256);
  // Pages that move need every engine to stand still.
  if (settings.share_pages) adapter->device_.engines.unify();
  WEFT_CHECK(adapter->port_.start());
  WEFT_CHECK(adapter->progress_.start());
  return adapter;
}

Adapter::Adapter(Locks& locks, Settings settings, std::unique_ptr<Reactor> reactor,
                 fabric::Place& place, Descriptor address_changes, const HostSurvey& survey,
                 std::vector<verbs::Port> ports)
    : settings_(std::move(settings)),
      reactor_(std::move(reactor)),
      watcher_(*reactor_, std::move(address_changes), [this] { return on_addresses_changed(); }),
      addresses_(survey.addresses),
      prober_(std::move(place.prober)),
      device_(*this, locks, std::move(ports), place.slot.slot),
      distributor_(device_, connections_, host_, [this](wire::Slot peer) { on_peer_gone(peer); }),
      host_{.settings = settings_,
            .instruments = instruments_,
            .reactor = *reactor_,
            .timers = reactor_->timers(),
            .counters = device_.counters,
            .agenda = device_.agenda,
            .sink = &distributor_},
      switchboard_(host_, distributor_, fabric::Names(settings_.fabric), device_.slot, prober_),
      port_(
          host_, device_.slot, prober_, std::move(place.lane),
          [this](wire::Qpn number) {
            verbs::EngineCore* const owner = device_.queue_pairs.engine_of(number);
            return owner != nullptr ? &Engine::of(*owner).udp() : nullptr;
          },
          engine::Progress::udp_caller),
      farewells_(*reactor_),
      router_(host_, device_, addresses_, watcher_, {switchboard_, port_, farewells_, prober_}),
      xrc_domains_(switchboard_.names(), device_.slot, prober_),
      xrc_client_(device_, *reactor_, switchboard_.names()),
      xrc_server_(device_, *reactor_, switchboard_.names()),
      commons_{host_, device_, switchboard_, port_, farewells_, router_, xrc_client_},
      connections_(device_, reactor_->timers(), router_),
      progress_(commons_, [this] { finish(); }) {}

verbs::EngineCore& Adapter::add_engine(std::uint32_t index, Mutex& mutex) {
  engines_[index] = std::make_unique<Engine>(index, mutex, commons_);
  // The distributor turns packets away, and queue pairs that have none must never see one.
  if (!device_.dialect.has_packets) engines_[index]->host().sink = &distributor_;
  commons_.engines[index] = engines_[index].get();
  return *engines_[index];
}

Result<wire::Slot> Adapter::claim_slot() {
  WEFT_TRY(claim, fabric::claim_further_slot(switchboard_.names(), port_.has_lane()));
  const wire::Slot slot = claim.slot.slot;
  WEFT_CHECK(switchboard_.listen(std::move(claim.slot)));
  if (claim.lane) WEFT_CHECK(port_.add_lane(slot, std::move(claim.lane)));
  return slot;
}

void Adapter::finish() {
  if (reactor_->has_errands()) reactor_->run_errands();
  device_.agenda.run_all();
  if (!device_.engines.unified()) return;
  device_.engines.for_each([](verbs::EngineCore& engine) { engine.agenda.run_all(); });
}

void Adapter::catch_up(verbs::EngineCore* engine) {
  switchboard_.catch_up();
  device_.engines.for_each([engine](verbs::EngineCore& each) {
    if (engine != nullptr && &engine->leader() != &each.leader()) return;
    const verbs::Visit visit(each);
    each.catch_up();
  });
}

void Adapter::divert_packets_to(transport::Sink& sink) {
  host_.sink = &sink;
  device_.engines.for_each([&](verbs::EngineCore& each) { Engine::of(each).host().sink = &sink; });
}

void Adapter::end_leases() {
  settings_.rings_only = true;
  distributor_.for_each_link([](link::local::Link& link) { link.end_leases(); });
}

void Adapter::cut_port(verbs::Port& port, bool cut) {
  port.cut = cut;
  if (!device_.dialect.has_packets) return (void)(cut && reset_connections(port, 0));
  device_.queue_pairs.for_each([&](verbs::QueuePair& qp) {
    if (&qp.port() == &port) transport::ib::reroute(qp);
  });
}

bool Adapter::reset_connections(const verbs::Port& port, std::uint32_t qp) {
  bool any = false;
  connections_.for_each([&](cm::Id& id) {
    if (&id.port() == &port) any |= static_cast<cm::IwarpConnection&>(id.connection()).reset(qp);
  });
  return any;
}

const char* Adapter::name_of_path(const wire::Route& route) {
  if (!device_.dialect.has_packets) return "iwarp";
  return router_.uses_local_link(route) ? "local" : "roce";
}

void Adapter::on_peer_gone(wire::Slot peer) {
  if (before_peer_goes) before_peer_goes(peer);
  connections_.on_peer_gone(peer);
}

void Adapter::send_what_is_held() {
  const NoCancel guard;
  const Instant give_up = Clock::now() + std::chrono::seconds{1};
  for (;; usleep(200)) {
    bool under_way = false;
    device_.engines.for_each([&](verbs::EngineCore& core) {
      const Hold held(core.mutex());
      Engine::of(core).udp().flush();
      under_way |= Engine::of(core).tcp().hurry();
    });
    finish();
    if (!(farewells_.hurry() || under_way) || Clock::now() >= give_up) return;
  }
}

void Adapter::stop(Lock& held) {
  send_what_is_held();
  port_.close();
  progress_.stop(held);
}

void Adapter::take_leave() {
  send_what_is_held();
  if (!device_.dialect.has_packets) return;
  connections_.abandon_remote_peers();
  finish();
  port_.close();
}

Result<std::unique_ptr<verbs::Transport>> Adapter::make_transport(verbs::QueuePair& qp) {
  Engine& engine = Engine::of(qp.engine());
  if (qp.type() == IBV_QPT_UD) {
    WEFT_CHECK(router_.open_to_other_hosts());
    if (port_.is_open()) {
      engine.udp().prepare_to_read();
      port_.report_ip_headers();
    }
  }
  return engine.dispatcher().make_endpoint(qp);
}

void Adapter::on_registered(const verbs::Grant& region) noexcept try {
  if (!settings_.share_pages || region.backing != nullptr) return;
  const bool has_local_peers = settings_.wire == Wire::automatic || settings_.wire == Wire::local;
  const bool open_to_peers = (region.rights & (verbs::remote_rights | IBV_ACCESS_MW_BIND)) != 0;
  sharing().add_region(region.key, region.memory, region.length,
                       has_local_peers && open_to_peers && !settings_.rings_only);
} catch (const std::bad_alloc&) {
  // Unshared pages only cost speed.
}

void Adapter::on_deregistered(const verbs::Grant& region) {
  if (settings_.share_pages) sharing().remove_region(region.key, region.memory);
}

Status Adapter::on_addresses_changed() {
  WEFT_TRY(survey, survey_host(settings_));
  std::vector<verbs::Port> others = device_.ports;
  for (verbs::Port& port : others) port = follow_host(std::move(port), settings_, survey);
  std::vector<HostAddress> before = std::move(survey.addresses);
  {
    const Pause paused(device_.locks);
    std::swap(before, addresses_);
    std::ranges::swap_ranges(others, device_.ports);
  }
  for (const verbs::Port& port : device_.ports) {
    const verbs::Port& old = others[port.index];
    if (port.removed) continue;
    if (port.gids != old.gids) device_.announce(port, IBV_EVENT_GID_CHANGE);
    if (port.is_down() != old.is_down())
      device_.announce(port, port.is_down() ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE);
  }
  for (const HostAddress& old : before) {
    const auto same = [&](const HostAddress& now) {
      return now.ip == old.ip && now.interface.index == old.interface.index;
    };
    if (std::none_of(addresses_.begin(), addresses_.end(), same))
      connections_.on_address_lost(old.ip);
  }
  return {};
}

}  // namespace weft::adapter
