// The link to other hosts: RoCE v2 on UDP port 4791.
#pragma once

#include <map>

#include "link/local/ports.hpp"
#include "link/trust.hpp"
#include "link/udp/mailbox.hpp"
#include "link/udp/outlet.hpp"
#include "link/udp/receiver.hpp"
#include "link/udp/shared_port.hpp"

namespace weft::link::udp {

inline constexpr std::uint8_t usual_hop_limit = 64;

/// It opens no network socket until open() is called.
class Link final : Pinned, Mailbox::Owner {
 public:
  /// `lane_claim` is empty if the process has no lane, and so no network.
  Link(Host& host, wire::Slot slot, const local::Prober& prober, Descriptor lane_claim);
  Status start() { return mailbox_ ? mailbox_->watch() : Status{}; }

  /// Joins the port, if that has not been done.
  Result<void, SharedPort::Obstacle> open();
  /// Lets the hosts outside reach a listener. One fabric at a time can have a port.
  Result<local::PortClaim> advertise(const local::Service& service);

  // These need an open link.
  Result<std::shared_ptr<transport::Path>> connect(const Destination& to);
  transport::Sent send_datagram(const Destination& to, const wire::Run& run,
                                const Segments& payload, Task& retry);
  Status join_group(const IpAddress& group, std::uint32_t interface_index);

  Status prepare(const IpAddress& destination) {
    return port_ ? outlet_.prepare(destination) : Status{};
  }
  void leave_group(const IpAddress& group) { groups_.erase(group); }
  void flush() { outlet_.flush(); }

  /// A poller makes a system call here only while packets have been coming or going.
  std::size_t take_in(std::size_t budget, Taker taker) {
    return hot_ || outlet_.holds_anything() ? take_in_now(budget, taker) : 0;
  }
  /// Takes in what has arrived by now.
  void catch_up();
  void announce(Attention attention);

 private:
  class Path;
  struct Group {
    Group(Link& link, Descriptor joined);
    Descriptor socket;
    Reactor::Watch watch;
  };

  [[gnu::noinline]] std::size_t take_in_now(std::size_t budget, Taker taker);
  transport::Sent send(const Destination& to, const wire::Run& run, const Segments& payload,
                       Task& retry);
  void set_hot(bool hot);
  void adjust();
  void read_all(const Descriptor& socket);
  std::optional<wire::Run> on_arrival(const Receiver::Arrival& arrival);
  bool pass_on(const wire::Packet& packet, const wire::Route& route,
               std::span<const std::byte> bytes);
  void on_forwarded(const wire::Route& route, std::span<const std::byte> packet) override;
  void on_newcomer(const Descriptor& newcomer) override;

  bool hot_ = false;
  Trust trust_;
  Attention attention_ = Attention::asleep;
  std::uint32_t empty_reads_ = 0;

  Host& host_;
  std::uint32_t lane_;
  Outlet outlet_;
  wire::IcrcChecker checker_;
  local::Ports listeners_;
  std::optional<SharedPort::Obstacle> obstacle_;
  Instant next_attempt_;
  std::optional<Mailbox> mailbox_;
  std::optional<SharedPort> port_;
  std::optional<Receiver> receiver_;
  std::optional<Receiver> side_receiver_;  // for the common lane and the groups
  Reactor::Watch own_watch_;
  Reactor::Watch common_watch_;
  std::map<IpAddress, Group> groups_;
};

}  // namespace weft::link::udp
