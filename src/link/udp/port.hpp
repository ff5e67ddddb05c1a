// A process's share of UDP port 4791. It opens no network socket until open() is called.
#pragma once

#include <list>
#include <map>

#include "fabric/ports.hpp"
#include "link/udp/keeper.hpp"
#include "link/udp/receiver.hpp"
#include "wire/grh.hpp"
#include "wire/icrc.hpp"
#include "wire/packet.hpp"

namespace weft::link::udp {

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
  Status start() { return has_lane() ? mailboxes_.front().watch() : Status{}; }
  bool has_lane() const { return !mailboxes_.empty(); }
  /// The process has claimed a further slot.
  Status add_lane(wire::Slot slot, Descriptor claim);

  /// Joins the port, if that has not been done. `reader` reads until another link does.
  Result<void, Obstacle> open(Link& reader);
  /// Dismisses the keeper, and leaves the port so that no other process is disturbed.
  void close();
  Keeper& keeper() { return keeper_; }
  /// For a UD queue pair. Needs an open port.
  void report_ip_headers();
  /// Lets the hosts outside reach a listener. One fabric at a time can have a port.
  Result<fabric::PortClaim> advertise(const fabric::Service& service);
  /// Needs an open port. Joining twice is as good as once.
  Status join_group(const IpAddress& group, std::uint32_t interface_index);
  void leave_group(const IpAddress& group, std::uint32_t interface_index) {
    groups_.erase({group, interface_index});
  }

  // For the links, without the control lock.
  bool is_open() const { return is_open_.load(std::memory_order_acquire); }
  /// Needs reading().
  const Descriptor& socket() const { return shared_.socket; }
  /// It comes before the other leaves, and keeps packets in order among the socket's readers.
  Mutex& reading() { return reading_; }
  Link* link_for(wire::Qpn number) const { return link_for_(number); }
  bool has_several_readers() const { return links_ > 1; }
  void add_link() { ++links_; }
  void note_reader(Link& link) {
    last_reader_.store(&link, std::memory_order_release);
    keeper_.note_reading();
  }
  /// The socket has woken the progress thread.
  void on_readable() const;
  /// A watched socket costs each sender a wake-up, so it is not watched while an engine spins on
  /// it. False if it should be watched and cannot.
  bool count_spinners(int change);
  bool is_for_an_engine(wire::Qpn number) const { return has_slot(number.slot()); }
  /// Takes a packet that is for no engine, and has had its ICRC checked.
  void defer(const wire::Route& route, std::span<const std::byte> packet);

 private:
  struct Group {
    Group(Port& port, Descriptor joined, std::uint16_t rail);
    Descriptor socket;
    Reactor::Watch watch;
  };

  bool has_slot(wire::Slot slot) const {
    return owned_[static_cast<std::uint32_t>(slot)].load(std::memory_order_relaxed);
  }

  // In port_seat.cpp.
  Result<SharedPort, Obstacle> join();
  Result<std::uint32_t> index_of(const Descriptor& socket, std::uint32_t guess);
  void review_soon();
  void note_detour();
  void on_review_due();
  /// Makes the seat's name and the filter true, and moves to a lower seat if one is vacant.
  Status review(const Turn& turn);
  std::uint32_t find_own_index();
  /// Gives the old one.
  Descriptor change_socket(Descriptor next);

  /// Takes a packet that the port has read in an engine's place.
  void hand_on(const Receiver::Arrival& arrival);
  bool is_sound(const Receiver::Arrival& arrival);
  void read_group(const Descriptor& socket, std::uint16_t rail);
  void on_checked(const wire::Route& route, std::span<const std::byte> bytes);
  bool pass_on(const wire::Packet& packet, const wire::Route& route,
               std::span<const std::byte> bytes);
  void on_forwarded(const wire::Route& route, std::span<const std::byte> packet) override;

  Host& host_;
  std::vector<wire::Slot> slots_;
  std::array<std::atomic<bool>, wire::slot_count> owned_{};
  std::function<Link*(wire::Qpn)> link_for_;
  wire::IcrcChecker checker_;
  fabric::Ports listeners_;
  std::optional<Obstacle> obstacle_;
  Instant next_attempt_;
  std::list<Mailbox> mailboxes_;
  SharedPort shared_;  // changing its socket takes reading_ and watching_ too
  Keeper keeper_;
  std::optional<Receiver> receiver_;
  bool reports_ip_headers_ = false;
  Reactor::Watch door_watch_;
  Timer review_;
  Instant reviewed_;
  Duration review_pause_{};
  int turn_retries_ = 0;
  bool detoured_ = false;
  bool detour_explained_ = false;
  std::map<std::pair<IpAddress, std::uint32_t>, Group> groups_;  // by interface too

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
          .hop_limit = envelope.hop_limit != 0 ? envelope.hop_limit : wire::usual_hop_limit,
          .global = 1};
}

}  // namespace weft::link::udp
