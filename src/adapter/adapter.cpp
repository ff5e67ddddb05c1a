#include "adapter/adapter.hpp"

#include "cm/id.hpp"
#include "cm/iwarp_connection.hpp"
#include "inspect/explain.hpp"

namespace weft::adapter {

Result<std::unique_ptr<Adapter>> Adapter::open(Mutex& mutex, const Settings& settings) {
  WEFT_TRY(reactor, Reactor::create());
  WEFT_TRY(place, claim_place(settings));
  // Watching starts first, so that no change falls between the two.
  WEFT_TRY(changes, AddressWatcher::subscribe());
  WEFT_TRY(survey, survey_host());
  auto adapter = std::make_unique<Adapter>(mutex, settings, std::move(reactor), std::move(place),
                                           std::move(changes), survey);
  WEFT_CHECK(adapter->watcher_.start());
  WEFT_CHECK(adapter->start_capture());
  WEFT_CHECK(adapter->local_.start());
  WEFT_CHECK(adapter->udp_.start());
  WEFT_CHECK(adapter->progress_.start());
  return adapter;
}

Adapter::Adapter(Mutex& mutex, Settings settings, std::unique_ptr<Reactor> reactor, Place place,
                 Descriptor address_changes, const HostSurvey& survey)
    : settings_(std::move(settings)),
      reactor_(std::move(reactor)),
      watcher_(*reactor_, std::move(address_changes), [this] { return on_addresses_changed(); }),
      addresses_(survey.addresses),
      device_(*this, describe_port(settings_, survey), place.slot.slot),
      engine_(device_, *reactor_),
      host_{.settings = settings_,
            .reactor = *reactor_,
            .random = device_.random,
            .counters = device_.counters,
            .sink = device_.port.iwarp ? static_cast<transport::Sink*>(&deaf_) : &engine_,
            .agenda = device_.agenda,
            .on_backlog = [this] { progress_.on_backlog(); },
            .on_peer_gone = [this](wire::Slot peer) { on_peer_gone(peer); }},
      local_(host_, link::local::Names(settings_.fabric), std::move(place.slot)),
      udp_(host_, device_.slot, local_.prober(), std::move(place.lane)),
      tcp_(host_),
      router_(settings_, device_, addresses_, watcher_, local_, udp_, tcp_),
      connections_(device_, *reactor_, router_),
      progress_(mutex, *reactor_, device_.agenda, Links(local_, udp_, tcp_)) {
  engine_.connect_to(router_, [this](std::span<const std::byte> mad, const wire::Route& route) {
    connections_.receive(mad, route);
  });
}

Status Adapter::start_capture() {
  if (settings_.capture.empty()) return {};
  auto file = CaptureFile::open(settings_.capture, CaptureFile::Opening::append);
  if (!file) return inspect::refuse(EINVAL, "{}", file.error());
  host_.capture = &capture_.emplace(std::move(*file));
  if (device_.port.iwarp) return {};
  host_.sink = &recorder_.emplace(*capture_, device_, engine_);
  router_.record_with(*recorder_);
  return {};
}

void Adapter::use_faults(inspect::Faults& faults) {
  host_.faults = &faults;
  if (device_.port.iwarp) return;
  (recorder_ ? recorder_->next : host_.sink) =
      &saboteur_.emplace(faults, device_, *reactor_, engine_);
  settings_.rings_only = true;
  local_.end_leases();
}

void Adapter::set_port_down(bool down) {
  device_.port.down = down;
  if (!device_.port.iwarp) return engine_.reroute();
  if (down) reset_connections(0);
}

bool Adapter::reset_connections(std::uint32_t qp) {
  bool any = false;
  connections_.for_each(
      [&](cm::Id& id) { any |= static_cast<cm::IwarpConnection&>(id.connection()).reset(qp); });
  return any;
}

const char* Adapter::name_of_path(const wire::Route& route) {
  if (device_.port.iwarp) return "iwarp";
  return router_.uses_local_link(route) ? "local" : "roce";
}

void Adapter::on_peer_gone(wire::Slot peer) {
  if (saboteur_) saboteur_->on_peer_gone(peer);
  connections_.on_peer_gone(peer);
}

void Adapter::stop(Lock& held) {
  udp_.flush();
  tcp_.take_leave();
  progress_.stop(held);
}

void Adapter::take_leave() {
  if (device_.port.iwarp) return tcp_.take_leave();
  udp_.flush();
  connections_.abandon_remote_peers();
  udp_.flush();
}

Result<std::unique_ptr<verbs::Transport>> Adapter::make_transport(verbs::QueuePair& qp) {
  if (qp.type() == IBV_QPT_UD) WEFT_CHECK(router_.open_to_other_hosts());
  return engine_.make_endpoint(qp);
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
  WEFT_TRY(survey, survey_host());
  verbs::Port port = describe_port(settings_, survey, &device_.port);
  const std::vector<HostAddress> before = std::exchange(addresses_, std::move(survey.addresses));
  std::swap(port, device_.port);
  if (port.gids != device_.port.gids) device_.announce(IBV_EVENT_GID_CHANGE);
  for (const HostAddress& old : before) {
    const auto same = [&](const HostAddress& now) {
      return now.ip == old.ip && now.interface_index == old.interface_index;
    };
    if (std::none_of(addresses_.begin(), addresses_.end(), same))
      connections_.on_address_lost(old.ip);
  }
  return {};
}

}  // namespace weft::adapter
