// A process's share of UDP port 4791. It opens no network socket until open() is called.
#pragma once

#include <map>

#include "fabric/ports.hpp"
#include "link/udp/mailbox.hpp"
#include "link/udp/receiver.hpp"
#include "link/udp/shared_port.hpp"
#include "wire/icrc.hpp"
#include "wire/packet.hpp"

namespace weft::link::udp {

inline constexpr std::uint8_t usual_hop_limit = 64;

class Link;

/// The engines read the process's own socket. The port deals with the rest, under the control lock:
/// the connection manager's messages, multicast, and packets that belong to other processes.
class Port final : Pinned, Mailbox::Owner {
 public:
  using Obstacle = SharedPort::Obstacle;

  /// `lane_claim` is empty if the process has no lane, and so no network. `link_for` needs no lock,
  /// and gives null for a number that no engine has. The reactor reports the socket as `caller`.
  Port(Host& host, wire::Slot slot, const fabric::Prober& prober, Descriptor lane_claim,
       std::function<Link*(wire::Qpn)> link_for, std::uint32_t caller);
  Status start() { return mailbox_ ? mailbox_->watch() : Status{}; }
  bool has_lane() const { return mailbox_.has_value(); }

  /// Joins the port, if that has not been done. `reader` reads until another link does.
  Result<void, Obstacle> open(Link& reader);
  /// Lets the hosts outside reach a listener. One fabric at a time can have a port.
  Result<fabric::PortClaim> advertise(const fabric::Service& service);
  /// Needs an open port.
  Status join_group(const IpAddress& group, std::uint32_t interface_index);
  void leave_group(const IpAddress& group) { groups_.erase(group); }

  // For the links, without the control lock.
  bool is_open() const { return is_open_.load(std::memory_order_acquire); }
  const Descriptor& socket() const { return shared_->own; }
  /// A leaf but for the links' own, which keeps packets in order among the socket's readers.
  Mutex& reading() { return reading_; }
  Link* link_for(wire::Qpn number) const { return link_for_(number); }
  bool has_several_readers() const { return links_ > 1; }
  void add_link() { ++links_; }
  void note_reader(Link& link) { last_reader_.store(&link, std::memory_order_release); }
  /// The socket has woken the progress thread.
  void on_readable() const;
  /// A watched socket costs each sender a wake-up, so it is not watched while an engine spins on
  /// it. False if it should be watched and cannot.
  bool count_spinners(int change);
  bool is_for_an_engine(wire::Qpn number) const;
  /// Takes a packet that is for no engine, and has had its ICRC checked.
  void defer(const wire::Route& route, std::span<const std::byte> packet);

 private:
  struct Group {
    Group(Port& port, Descriptor joined);
    Descriptor socket;
    Reactor::Watch watch;
  };

  void read_all(const Descriptor& socket);
  void on_checked(const wire::Route& route, std::span<const std::byte> bytes);
  bool pass_on(const wire::Packet& packet, const wire::Route& route,
               std::span<const std::byte> bytes);
  void on_forwarded(const wire::Route& route, std::span<const std::byte> packet) override;
  void on_newcomer(const Descriptor& newcomer) override;

  Host& host_;
  std::uint32_t lane_;
  std::function<Link*(wire::Qpn)> link_for_;
  wire::IcrcChecker checker_;
  fabric::Ports listeners_;
  std::optional<Obstacle> obstacle_;
  Instant next_attempt_;
  std::optional<Mailbox> mailbox_;
  std::optional<SharedPort> shared_;
  std::optional<Receiver> receiver_;  // for the common lane and the groups
  Reactor::Watch common_watch_;
  std::map<IpAddress, Group> groups_;

  std::atomic<bool> is_open_{false};
  std::atomic<int> links_{0};
  std::atomic<Link*> last_reader_{nullptr};
  std::atomic<std::uint32_t> deferred_{0};
  Mutex reading_;
  Mutex watching_;  // a leaf, for the next two
  int spinners_ = 0;
  Reactor::Waker own_watch_;
};

/// The route by which a packet came.
inline wire::Route route_of(const wire::Envelope& envelope) {
  return {.source = envelope.source,
          .destination = envelope.destination,
          .traffic_class = envelope.traffic_class,
          .hop_limit = envelope.hop_limit != 0 ? envelope.hop_limit : usual_hop_limit,
          .global = 1};
}

}  // namespace weft::link::udp
