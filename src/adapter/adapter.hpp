// One process's adapter: every room below, wired together.
#pragma once

#include "adapter/place.hpp"
#include "adapter/progress.hpp"
#include "adapter/router.hpp"
#include "adapter/saboteur.hpp"
#include "cm/manager.hpp"
#include "transport/ib/endpoint.hpp"

namespace weft::adapter {

/// Every call needs `mutex`.
class Adapter final : Pinned, verbs::Backend {
 public:
  static Result<std::unique_ptr<Adapter>> open(Mutex& mutex, const Settings& settings);
  /// Call before destroying an adapter that open() gave. Releases the lock for a while.
  void stop(Lock& held);
  /// The process is exiting. Peers on this host notice by themselves; the others must be told.
  void take_leave();

  Adapter(Mutex& mutex, Settings settings, std::unique_ptr<Reactor> reactor, Place place,
          Descriptor address_changes, const HostSurvey& survey);

  const Settings& settings() const { return settings_; }
  verbs::Device& device() { return device_; }
  cm::Manager& connections() { return connections_; }
  Progress& progress() { return progress_; }
  link::local::Sharing& sharing() { return local_.sharing(); }
  Reactor& reactor() { return *reactor_; }
  /// "local", "roce" or "iwarp".
  const char* name_of_path(const wire::Route& route);

  // For faults.
  /// Call it once, before the others.
  void use_faults(inspect::Faults& faults);
  void set_port_down(bool down);
  /// Of one iWARP queue pair, or of all if `qp` is zero. False if there was none.
  bool reset_connections(std::uint32_t qp);

 private:
  /// Stands in for the engine on an iWARP adapter, whose queue pairs it must never see.
  struct DeafSink final : transport::Sink {
    transport::Drop receive(const wire::Run& /*run*/, transport::Payload /*payload*/,
                            const wire::Route* /*route*/) override {
      return transport::Drop::wrong_type;
    }
  };

  Result<std::unique_ptr<verbs::Transport>> make_transport(verbs::QueuePair& qp) override;
  void revoke(std::uint32_t key) override { local_.revoke(key); }
  void on_registered(const verbs::Grant& region) noexcept override;
  void on_deregistered(const verbs::Grant& region) override;
  Status join_group(const IpAddress& group) override { return router_.join_group(group); }
  void leave_group(const IpAddress& group) override { router_.leave_group(group); }
  void expect_sleep() override { progress_.expect_sleep(); }

  Status on_addresses_changed();
  void on_peer_gone(wire::Slot peer);
  Status start_capture();

  Settings settings_;
  std::unique_ptr<Reactor> reactor_;
  AddressWatcher watcher_;
  std::vector<HostAddress> addresses_;
  verbs::Device device_;
  transport::ib::Engine engine_;
  DeafSink deaf_;
  // Packets that come in pass these in turn, where they exist.
  std::optional<inspect::Capture> capture_;
  std::optional<Recorder> recorder_;
  std::optional<Saboteur> saboteur_;
  link::Host host_;
  link::local::Link local_;
  link::udp::Link udp_;
  link::tcp::Link tcp_;
  Router router_;
  cm::Manager connections_;
  Progress progress_;
};

}  // namespace weft::adapter
