// One process's adapter: every room below, wired together.
#pragma once

#include "adapter/distributor.hpp"
#include "adapter/router.hpp"
#include "engine/progress.hpp"
#include "fabric/place.hpp"
#include "xrc/client.hpp"
#include "xrc/domains.hpp"
#include "xrc/server.hpp"

namespace weft::adapter {

/// Every call needs the control lock.
class Adapter final : Pinned, verbs::Backend {
 public:
  static Result<std::unique_ptr<Adapter>> open(Locks& locks, const Settings& settings);
  /// Call before destroying an adapter that open() gave. Releases the lock for a while.
  void stop(Lock& held);
  /// The process is exiting. Peers on this host notice by themselves; the others must be told.
  void take_leave();

  Adapter(Locks& locks, Settings settings, std::unique_ptr<Reactor> reactor, fabric::Place& place,
          Descriptor address_changes, const HostSurvey& survey, std::vector<verbs::Port> ports);

  const Settings& settings() const { return settings_; }
  verbs::Device& device() { return device_; }
  cm::Manager& connections() { return connections_; }
  link::local::Sharing& sharing() { return switchboard_.sharing(); }
  xrc::Domains& xrc_domains() { return xrc_domains_; }
  xrc::Client& xrc_client() { return xrc_client_; }
  xrc::Server& xrc_server() { return xrc_server_; }
  Reactor& reactor() { return *reactor_; }
  /// "local", "roce" or "iwarp".
  const char* name_of_path(const wire::Route& route);
  Result<KernelRoute> resolve(const wire::Route& route) const { return router_.resolve(route); }

  /// Does what has been put off. A call of the control path begins and ends with it.
  void finish();
  /// Acts on what the kernel has said of the interfaces by now.
  void catch_up_with_host() { watcher_.catch_up(); }
  /// Takes in what has arrived by now for one engine's group, or for all if that is null.
  void catch_up(verbs::EngineCore* engine);

  // For the debug room, once it has put all engines under the control lock.
  link::Instruments& instruments() { return instruments_; }
  /// Where incoming packets end up.
  transport::Sink& distributor() { return distributor_; }
  void divert_packets_to(transport::Sink& sink);
  void tap_with(Wiretap& tap) { router_.tap_with(tap); }
  /// From now on no access bypasses the rings.
  void end_leases();
  /// Hears of a peer's end before the connection manager does.
  std::function<void(wire::Slot)> before_peer_goes;
  /// Stops all its traffic, or lets it go on.
  void cut_port(verbs::Port& port, bool cut);
  /// Of one iWARP queue pair on `port`, or of all there if `qp` is zero. False if there was none.
  bool reset_connections(const verbs::Port& port, std::uint32_t qp);

 private:
  Result<std::unique_ptr<verbs::Transport>> make_transport(verbs::QueuePair& qp) override;
  verbs::EngineCore& add_engine(std::uint32_t index, Mutex& mutex) override;
  Result<wire::Slot> claim_slot() override;
  void on_registered(const verbs::Grant& region) noexcept override;
  void on_deregistered(const verbs::Grant& region) override;
  void on_target_event(wire::Qpn target, ibv_event_type event) override {
    xrc_server_.on_target_event(target, event);
  }
  void on_destroying(const verbs::SharedReceiveQueue& queue) override {
    xrc_server_.on_destroying(queue);
  }
  Status join_group(const verbs::Membership& membership) override {
    return router_.join_group(membership);
  }
  void leave_group(const verbs::Membership& membership) override {
    router_.leave_group(membership);
  }

  Status on_addresses_changed();
  void on_peer_gone(wire::Slot peer);
  void send_what_is_held();

  Settings settings_;
  std::unique_ptr<Reactor> reactor_;
  AddressWatcher watcher_;
  std::vector<HostAddress> addresses_;
  fabric::Prober prober_;
  verbs::Device device_;
  Distributor distributor_;
  link::Instruments instruments_;
  link::Host host_;
  link::local::Switchboard switchboard_;
  link::udp::Port port_;
  link::tcp::Farewells farewells_;
  Router router_;
  xrc::Domains xrc_domains_;
  xrc::Client xrc_client_;
  xrc::Server xrc_server_;
  engine::Commons commons_;
  std::array<std::unique_ptr<engine::Engine>, most_engines> engines_;
  cm::Manager connections_;
  engine::Progress progress_;
};

}  // namespace weft::adapter
